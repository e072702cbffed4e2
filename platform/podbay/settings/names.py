"""Finds `PODBAY_*` variables that are no setting, since a misspelt one would leave its default in force."""

import os
from difflib import get_close_matches

from podbay.settings.config import Config
from workspaces.agent.config import HostConfig
from workspaces.errors import Invalid
from workspaces.policy import Policy

PREFIX = "PODBAY_"
_OF_THE_TESTS = "TEST_"
# Those that no settings class reads.
_READ_DIRECTLY = "CACHE_DIR CONDA_CHANNEL DOCTOR_GATEWAY DOCTOR_WEB HEARTBEAT_FILE PLAINTEXT_HOSTS TOKEN"
_OF_COMPOSE = (
    "BACKUP_DIR BASE_IMAGE BIND COMPOSE_DIR CONSOLE_PORT GATEWAY_PORT IMAGE POSTGRES_IMAGE PROXY_IMAGE "
    "REDIS_IMAGE"
)
_IN_A_SANDBOX = "CONTROL GIT_SETTINGS NOTEBOOKS OUTPUTS SANDBOX STORAGE"

KNOWN = {
    *(field.upper() for settings in (Config, Policy, HostConfig) for field in settings.model_fields),
    *f"{_READ_DIRECTLY} {_OF_COMPOSE} {_IN_A_SANDBOX}".split(),
}


def check() -> list[str]:
    """Refuse a variable that is nearly a setting's name, and give a warning for each other unknown one.

    Those may be somebody else's: Kubernetes makes such names for a service called podbay.
    """
    given = {name.upper().removeprefix(PREFIX) for name in os.environ if name.upper().startswith(PREFIX)}
    unknown = sorted(name for name in given - KNOWN if not name.startswith(_OF_THE_TESTS))
    for name in unknown:
        if near := get_close_matches(name, KNOWN, n=1, cutoff=0.8):
            raise Invalid(
                "unknown_setting",
                f"{PREFIX}{name} is not a setting.",
                f"Did you mean {PREFIX}{near[0]}? Correct it, or unset it.",
            )
    return [f"{PREFIX}{name} is not a setting, and has no effect." for name in unknown]
