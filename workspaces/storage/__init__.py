"""Volumes of files: copying, moving, downloading and removing them."""
