"""What can go wrong on a host, by who has to hear of it."""


class HostError(Exception):
    """For the operator: a cause and its remedy."""


class RuntimeUnavailable(HostError):
    """The runtime could not be asked. The sandbox may or may not be there."""


class SetupError(Exception):
    """For the owner of a workspace: why its session cannot start, and what to change."""


def printable(problem: object) -> str:
    """As text that can be sent, even if it quotes a file name that is not UTF-8."""
    return str(problem).encode(errors="replace").decode()
