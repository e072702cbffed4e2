"""OpenSSH in the sandbox: its server's settings, and the shell that a login gets."""
