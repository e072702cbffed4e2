"""What Podbay is compared with: JupyterHub, DockerSpawner and configurable-http-proxy."""
