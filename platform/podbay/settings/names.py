"""Knows every `PODBAY_*` name, and finds misspelt ones, which would leave a default in force."""

import os
import tomllib
from difflib import get_close_matches
from pathlib import Path

from podbay.settings.config import Config
from workspaces.agent.config import HostConfig
from workspaces.errors import Invalid
from workspaces.policy import Policy

PREFIX = "PODBAY_"
_OF_THE_TESTS = "TEST_"
# Podbay sets these for its own services, or inside a sandbox. They are not for operators.
INTERNAL = {"UNDER_UP", "CONTROL", "GIT_SETTINGS", "NOTEBOOKS", "OUTPUTS", "SANDBOX", "STORAGE"}
FIELDS = {
    name.upper(): field
    for settings in (Config, Policy, HostConfig)
    for name, field in settings.model_fields.items()
}


def descriptions() -> dict[str, dict[str, str]]:
    """Read what each setting means, in Markdown, by its section of the reference and its name."""
    return tomllib.loads(Path(__file__).with_name("descriptions.toml").read_text(encoding="utf-8"))


KNOWN = {*FIELDS, *INTERNAL, *(name for section in descriptions().values() for name in section)}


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
