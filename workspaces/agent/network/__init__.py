"""The agent's own connections, and the operator's settings for proxies, indexes and certificates."""
