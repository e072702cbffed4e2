"""A MkDocs theme in the console's style. It loads nothing from elsewhere, and has no inline script."""
