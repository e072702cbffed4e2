"""Sandboxes as processes of the host: under bubblewrap, or plain."""
