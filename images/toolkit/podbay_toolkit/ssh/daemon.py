"""Sets up OpenSSH's server. It listens on no port: one `sshd -i` serves each connection that is handed to it.

The gateway has already said who may connect, so sshd asks for no key and no password.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from podbay_toolkit import control

USER = "podbay"
SFTP_COMMAND = "podbay-sftp"  # not a program: the login shell knows it

_SETTINGS = """\
HostKey "{folder}/host-key"
SshdSessionPath "{toolkit}/libexec/sshd-session"
SshdAuthPath "{toolkit}/libexec/sshd-auth"
LogLevel ERROR
# Without ChaCha20, which clients prefer, but which takes more of the session's processor in a transfer.
Ciphers aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,aes256-ctr
PermitEmptyPasswords yes
PubkeyAuthentication no
KbdInteractiveAuthentication no
LoginGraceTime 30
ClientAliveInterval 30
ClientAliveCountMax 20
MaxSessions 100
PrintMotd no
PrintLastLog no
AcceptEnv COLORTERM GIT_PROTOCOL
SetEnv "PODBAY_SERVER_VARIABLES={folder}/variables.json"
Subsystem sftp {sftp}
Match User *,!{user}
    Banner "{folder}/wrong-user"
    MaxAuthTries 0
"""
_LOGIN_PROFILE = Path("/etc/profile.d/podbay.sh")
_RESTORE_PATH = """\
# /etc/profile has just replaced the session's PATH. Editors start such login shells.
PATH=${PODBAY_LOGIN_PATH:-$PATH}
"""


@dataclass(frozen=True)
class Daemon:
    """How to start sshd for one connection, which is its standard input and output."""

    command: list[str]
    variables: dict[str, str]


def set_up(host_key: bytes) -> Daemon:
    """Write sshd's files."""
    toolkit, folder = control.path("toolkit"), control.path("run") / "ssh"
    uid, gid = os.getuid(), os.getgid()
    files = {
        "host-key": host_key.decode(),
        "sshd_config": _SETTINGS.format(folder=folder, toolkit=toolkit, user=USER, sftp=SFTP_COMMAND),
        "wrong-user": f"Every workspace's user is {USER}. Connect to {USER}@NAME.podbay.\n",
        "variables.json": json.dumps(dict(os.environ)),
        # An account for sshd alone. Its home is where sshd puts an agent's socket, whose path must be short.
        "passwd": f"{USER}::{uid}:{gid}::{folder}:{toolkit}/libexec/podbay/login\n",
        "group": f"{USER}:x:{gid}:\n",
    }
    folder.mkdir(mode=0o700, exist_ok=True)
    for name, text in files.items():
        (folder / name).touch(mode=0o600)
        (folder / name).write_text(text)
    with suppress(OSError):  # only Docker has an /etc/profile that is the sandbox's own
        _LOGIN_PROFILE.write_text(_RESTORE_PATH)
    return Daemon(
        [f"{toolkit}/bin/sshd", "-i", "-f", f"{folder}/sshd_config", "-E", f"{folder}/log"],
        {
            "LD_PRELOAD": f"{toolkit}/lib/libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": f"{folder}/passwd",
            "NSS_WRAPPER_GROUP": f"{folder}/group",
        },
    )
