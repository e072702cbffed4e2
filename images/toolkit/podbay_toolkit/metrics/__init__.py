"""A job's metrics, read from /outputs while it runs. workspaces/protocol/results.py has the limits."""
