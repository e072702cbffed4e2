"""What Podbay runs inside a sandbox, on the toolkit's own Python. docs/architecture.md has the picture."""
