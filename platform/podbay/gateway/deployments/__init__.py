"""The ways to a deployment: its address with a key, its gRPC port, and its own pages."""
