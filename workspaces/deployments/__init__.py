"""Deployments: servers with a lasting address. Each start of one of their versions is a session."""
