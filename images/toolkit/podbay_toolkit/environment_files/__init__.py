"""Reads the files in which a repository says what to install. Nothing here installs or runs its code."""
