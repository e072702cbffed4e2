"""The two ways to a workspace's sshd: with a token over a WebSocket, and with a key by the jump host."""
