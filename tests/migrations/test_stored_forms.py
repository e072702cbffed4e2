"""What release 0.1.0 keeps inside text and JSON columns, where no migration would notice a change."""

from workspaces.access.sealing import unseal
from workspaces.models import Job

SEALED = (
    "gAAAAABrLjxxU43Asmr7y7G-SyRQJVfDa14tNLYGnNzmovaZwjH7vN2hG82MpQ-iXvKNjAsT8UEVu2Cd"
    "ifK04ZV7v_r8H793liD515QBzb2LwwTYNkfVK_taP4OPvThADPSKV5ipk6W-"
)
RECIPE = {
    "instances": 2,
    "ipus": 4,
    "cores": 8.0,
    "memory_bytes": 1024,
    "time_limit_seconds": 60,
    "image": "pytorch",
    "command": {
        "command": ["sh"],
        "args": ["-c", "true"],
        "working_dir": "a",
        "environment": {"A": "b"},
        "fresh": True,
    },
    "has_launcher": True,
    "restarts": {"policy": "ExitCode", "limit": 2, "exit_codes": [1, 137]},
    "clean_up": "All",
}


def holds(whole, part):
    return all(holds(whole[key], part[key]) for key in part) if isinstance(part, dict) else whole == part


def test_a_secret_still_opens(settings):
    settings.SECRET_KEY = "the key of release 0.1.0"
    assert unseal(SEALED) == {"value": "hunter2", "username": "me"}


def test_a_jobs_recipe_still_reads_whole():
    assert holds(Job(recipe=RECIPE).plan.model_dump(), RECIPE)
