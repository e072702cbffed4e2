"""Sandboxes as pods, and files on claims. docs/architecture.md says how the parts fit together."""
