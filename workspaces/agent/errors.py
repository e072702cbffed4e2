"""What can go wrong on a host, by who has to hear of it."""

from dataclasses import dataclass
from typing import Literal

from workspaces.errors import ExplainedError


class HostError(ExplainedError):
    """For the operator: a cause and its remedy."""


class RuntimeUnavailable(HostError):
    """The runtime could not be asked. The sandbox may or may not be there."""


class SetupError(Exception):
    """For the owner of a workspace: why its session cannot start, and what to change."""


@dataclass(frozen=True)
class Finding:
    """What a check of the machine found, for the doctor and for the host's notices."""

    level: Literal["ok", "warning", "error"]
    text: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.remedy}".strip()


def printable(problem: object) -> str:
    """Give a problem as text that can be sent, even if it quotes a file name that is not UTF-8."""
    return str(problem).encode(errors="replace").decode()
