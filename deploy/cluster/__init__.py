"""A two-node Kubernetes in Docker, to try Podbay on. It needs no registry and no privileged container."""
