"""The doors to the engine: settings, accounts, console, API, gateway and commands. No import is public."""
