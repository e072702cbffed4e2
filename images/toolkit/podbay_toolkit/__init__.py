"""What Podbay runs inside a sandbox, on the toolkit's own Python. docs/sandboxes.md has the picture."""
