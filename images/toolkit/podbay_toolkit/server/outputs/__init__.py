"""Keeps a cell's output reaching its notebook file after the tab that ran it has closed."""
