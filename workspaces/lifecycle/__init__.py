"""The one write path. The console, the API, the gateway, hosts and tasks all change state through here.

Each function is one transaction that re-reads its rows, records an event, and prompts others on commit.
"""
