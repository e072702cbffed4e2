"""The agent that runs on each host. It imports no Django and holds no database credentials."""
