"""The arguments of an image's build, which must use the operator's credentials and keep none of them.

The engine's API has no build secrets without BuildKit, and it records arguments in the image's history,
except for those that name proxies. So arguments are passed without credentials, and the credentials travel
in `ftp_proxy`, as a script that the shell of each RUN step evaluates first.
"""

import json
import re
import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

from workspaces.agent.network import operator_settings
from workspaces.agent.network.credentials import CREDENTIALS, public_address

_SHELL = ["/bin/sh", "-c", 'eval "$ftp_proxy"; unset ftp_proxy; /bin/sh -c "$0"']
# conda's records name the channel. They are cleaned within the step, so that no layer has them as they were.
_CLEAN_RECORDS = (
    f"grep -lsE '{CREDENTIALS}' /opt/python/conda-meta/*.json | xargs -r sed -i -E 's,{CREDENTIALS},\\1\\2,g'"
)


def for_dockerfile(dockerfile: Path, debian_mirror: str) -> dict[str, str]:
    """Give the arguments to build it with. If there are credentials, add the shell that reads them to it."""
    arguments = operator_settings.build_variables()
    script = _apt_sign_in(debian_mirror)
    for name in ("PIP_INDEX_URL", "PODBAY_CONDA_CHANNEL"):
        if (address := arguments.get(name, "")) != public_address(address):
            arguments[name] = public_address(address)
            script.append(f"export {name}={shlex.quote(address)}")
    if script:
        arguments["ftp_proxy"] = "; ".join([*script, f"trap {shlex.quote(_CLEAN_RECORDS)} EXIT"])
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
