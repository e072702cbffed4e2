"""The proxy through which people reach Jupyter."""
