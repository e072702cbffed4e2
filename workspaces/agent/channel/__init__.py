"""The channel between the agent and a sandbox. `base` has the interface, `files` the implementation."""
