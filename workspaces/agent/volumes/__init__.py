"""The lasting files of workspaces and projects. `base` has the interface, `local` the implementation."""
