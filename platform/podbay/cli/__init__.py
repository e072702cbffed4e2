"""The `podbay` command."""
