"""The console, the API, the gateway and the commands, with settings and accounts. No import is public."""
