"""The arguments of an image's build, which must use the operator's credentials and keep none of them.

The engine's API has no build secrets without BuildKit, and it records arguments in the image's history,
except for those that name proxies. So only proxies are passed, and the mirror's password travels in
`ftp_proxy`, as a script that the shell of each RUN step evaluates first.
"""

import json
import re
import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

from workspaces.agent.network import operator_settings
from workspaces.agent.network.credentials import public_address

_SHELL = ["/bin/sh", "-c", 'eval "$ftp_proxy"; unset ftp_proxy; /bin/sh -c "$0"']


def for_dockerfile(dockerfile: Path, debian_mirror: str) -> dict[str, str]:
    """Give the arguments to build it with. If there are credentials, add the shell that reads them to it."""
    settings = operator_settings.build_variables()
    arguments = {name: value for name, value in settings.items() if name.lower().endswith("_proxy")}
    if script := _apt_sign_in(debian_mirror):
        arguments["ftp_proxy"] = "; ".join(script)
        shell = f"SHELL {json.dumps(_SHELL)}\n"
        dockerfile.write_text(re.sub(r"(?m)^FROM .*\n", lambda line: line[0] + shell, dockerfile.read_text()))
    return arguments


def _apt_sign_in(mirror: str) -> list[str]:
    """Write the commands that give apt the mirror's password, in /dev/shm, which is part of no layer."""
    parts = urlsplit(mirror)
    if not parts.username:
        return []
    entry = f"machine {public_address(mirror)} login {unquote(parts.username)}"
    entry += f" password {unquote(parts.password)}" if parts.password else ""
    return [
        f"printf '%s\\n' {shlex.quote(entry)} > /dev/shm/auth.conf",
        """echo 'Dir::Etc::netrc "/dev/shm/auth.conf";' > /dev/shm/apt.conf""",
        "export APT_CONFIG=/dev/shm/apt.conf",
    ]
