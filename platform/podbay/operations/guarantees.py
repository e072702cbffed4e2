"""What each kind of sandbox guarantees. docs/reference/isolation.md has the details."""

MODES = ["Docker", "bubblewrap", "Plain processes"]
GUARANTEES = {
    "Not root": ["yes", "yes", "yes"],
    "Kept from other workspaces": ["yes", "yes", "no"],
    "Kept from Podbay's files": ["yes", "yes", "if the agent is root"],
    "Kept from the private network": ["yes", "no", "no"],
    "Memory limit": ["yes", "polled", "polled"],
    "Limit on cores": ["yes", "no", "no"],
    "Process limit": ["yes", "yes", "no"],
    "Services keep their memory": ["yes", "polled", "polled"],
    "Deadline, control plane down": ["yes", "yes", "yes"],
    "Deadline, agent down too": ["yes", "yes", "unless the user prevents it"],
}
