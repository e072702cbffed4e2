"""Projects, with their members, secrets and workspaces."""
