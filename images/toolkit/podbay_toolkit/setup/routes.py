"""The ways to reach a repository: an SSH address may work with either key, or only over HTTPS."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from podbay_toolkit import control

# A server takes the first key that it knows, even one that has no right to the repository.
DEPLOY_KEY_FIRST = '-i "$PODBAY_GIT_SETTINGS/deploy-key"'

_SCP_FORM = re.compile(r"[^/@:]+@[^/:]+:.*")
_HOSTED = re.compile(r"ssh://git@([\w.-]+)(?::\d+)?/|git@([\w.-]+):/?")
_AZURE = re.compile(r"\S*(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com(?::22/|[:/])v3/([^/]+/[^/]+)/")
_SSH_ONLY_NAME = re.compile(r"^(?:alt)?ssh\.(?=(?:github\.com|gitlab\.com|bitbucket\.org)$)")


@dataclass(frozen=True)
class Route:
    """An address, and for SSH whether the deploy key is offered ahead of the person's own."""

    address: str
    deploy_key_first: bool = False

    def ssh_command(self) -> str:
        """Give the ssh that git is to run. It asks nothing, and trusts only servers that are known."""
        key = DEPLOY_KEY_FIRST if self.deploy_key_first else ""
        program = shlex.quote(str(control.path("toolkit") / "tools/ssh"))
        return f"{program} {key} -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=8"


def routes_to(address: str) -> list[Route]:
    """List the ways to try, in order. HTTPS is the last, since a public repository needs no key."""
    if not is_ssh(address):
        return [Route(address)]
    keys, start = _keys(), https_start(address)
    routes = [Route(address)] if keys or not start else []
    if len(keys) > 1:
        routes.append(Route(address, deploy_key_first=True))
    if start:
        routes.append(Route(start[1] + address.removeprefix(start[0])))
    return routes


def is_ssh(address: str) -> bool:
    """Say whether an address is `ssh://…` or `user@host:path`."""
    return address.startswith("ssh://") or bool(_SCP_FORM.fullmatch(address))


def has_keys() -> bool:
    """Say whether the session has its starter's Git key, or its project's deploy key."""
    return bool(_keys())


def https_start(address: str) -> tuple[str, str] | None:
    """Give the start of a hosting service's SSH address, and what stands in its place for HTTPS."""
    if found := _AZURE.match(address):
        return found[0], f"https://dev.azure.com/{found[1]}/_git/"
    if found := _HOSTED.match(address):
        return found[0], f"https://{_SSH_ONLY_NAME.sub('', found[1] or found[2])}/"
    return None


def _keys() -> list[Path]:
    folder = control.control_dir() / "git"
    return [folder / name for name in ("own-key", "deploy-key") if (folder / name).exists()]
