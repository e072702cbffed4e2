"""The Jupyter server of a sandbox, with Podbay's extension."""
