"""A Redis of our own, on a socket that only this user can reach. It stores nothing that matters."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from podbay.services.private_files import write_private
from workspaces.wake import KEY_PREFIX


@dataclass(frozen=True)
class Broker:
    command: list[str]
    socket: Path
    url: str
    host_url: str


def redis_settings(control_password: str, hosts_password: str) -> list[str]:
    """Give lines of redis.conf. The hosts' user gets at their wake queues, and at nothing else."""
    return [
        'save ""',
        "maxmemory-policy noeviction",
        f"user default on >{control_password} ~* &* +@all",
        f"user host on >{hosts_password} ~{KEY_PREFIX}* resetchannels "
        "+@all -@dangerous -@admin -scan -randomkey",
    ]


@contextmanager
def private_broker(program: Path) -> Iterator[Broker]:
    """Prepare a Redis that listens only on a private socket. The caller runs its command."""
    # Not in the data folder, whose path may be longer than a socket's can be.
    folder = Path(
        tempfile.mkdtemp(prefix="podbay-redis-", dir="/tmp" if os.access("/tmp", os.W_OK) else None)
    )
    socket, control, hosts = folder / "redis.sock", secrets.token_hex(16), secrets.token_hex(16)
    settings = [
        "port 0",
        "hz 1",  # of its housekeeping, which is otherwise a tenth of what an idle Podbay computes
        f'unixsocket "{socket}"',
        f'dir "{folder}"',
        *redis_settings(control, hosts),
    ]
    write_private(folder / "redis.conf", "\n".join(settings) + "\n")
    try:
        yield Broker(
            command=[str(program), str(folder / "redis.conf")],
            socket=socket,
            url=f"unix://:{control}@{socket}",
            host_url=f"unix://host:{hosts}@{socket}",
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)
