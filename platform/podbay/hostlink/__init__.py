"""The routes that hosts call. `workspaces.protocol` says what passes through them."""
