"""A keeper: the program that works on one project's claim for an agent, in that project's namespace.

It ends when it loses its agent, so that a call which the next agent repeats never meets the first.
"""

import json
import os
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from workspaces import archives
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import printable
from workspaces.agent.runtimes.base import Mount
from workspaces.agent.runtimes.kubernetes.keeper_calls import (
    WORKERS,
    Call,
    Reply,
    receive_blocks,
    send_blocks,
)
from workspaces.agent.runtimes.mounts import volume_mounts
from workspaces.agent.volumes.base import SessionVolumes
from workspaces.agent.volumes.local import LocalVolumeStore

ROOT = Path("/files")
CONNECT_TRIES = 40


class ClaimFolder(LocalVolumeStore):
    """The files on the claim."""

    def mounts(self, volumes: SessionVolumes) -> list[Mount]:
        """List what a session mounts, by paths within the claim."""
        return [replace(each, source=each.source.relative_to(ROOT)) for each in volume_mounts(volumes)]


class Keeper:
    """Takes calls on several connections. The first that it makes only tells it that its agent lives."""

    def __init__(self, link: dict[str, Any], store: ClaimFolder) -> None:
        self._link = link
        self._store = store
        self._context = ssl.create_default_context(cadata=link["certificate"])
        self._context.check_hostname = False  # only the agent's own certificate is trusted

    def run(self) -> None:
        with self._connect("lifeline") as lifeline, suppress(ConnectionClosed):
            for _ in range(WORKERS):
                threading.Thread(target=self._take_calls, daemon=True).start()
            lifeline.recv()

    def _connect(self, purpose: str) -> ClientConnection:
        headers = {"Authorization": f"Bearer {self._link['key']}", "Purpose": purpose}
        for _ in range(CONNECT_TRIES):
            try:
                # A long transfer may leave a ping unread, so only the lifeline sends them.
                pings = 10 if purpose == "lifeline" else None
                return connect(
                    self._link["url"],
                    ssl=self._context,
                    additional_headers=headers,
                    proxy=None,
                    ping_interval=pings,
                )
            except (OSError, WebSocketException) as error:
                problem = error
                time.sleep(0.25)
        sys.exit(f"It cannot reach its agent at {self._link['url']}: {problem}")

    def _take_calls(self) -> None:
        while True:
            with self._connect("calls") as connection, suppress(ConnectionClosed):
                for message in connection:
                    reply = self._answer(Call.model_validate_json(message), connection)
                    connection.send(reply.model_dump_json())

    def _answer(self, call: Call, connection: ClientConnection) -> Reply:
        def upload(blocks: Iterator[bytes]) -> None:
            connection.send(Reply(kind="upload").model_dump_json())
            send_blocks(connection, blocks)

        @contextmanager
        def download() -> Iterator[IO[bytes]]:
            connection.send(Reply(kind="download").model_dump_json())
            blocks = receive_blocks(connection)
            try:
                yield archives.reader(blocks)
            finally:
                deque(blocks, maxlen=0)  # the agent reads no reply until it has sent them all

        method = getattr(self._store, call.method)
        types = get_type_hints(method)
        arguments = {
            name: TypeAdapter(types[name]).validate_python(each) for name, each in call.arguments.items()
        }
        streams = {name: each for name, each in (("upload", upload), ("download", download)) if name in types}
        try:
            result = method(**arguments, **streams)
        except Exception as error:
            return Reply(kind="error", value=printable(error), errno=getattr(error, "errno", None))
        if call.method == "collect_outputs":
            result = [printable(name) for name in result]
        return Reply(kind="result", value=to_jsonable_python(result))


if __name__ == "__main__":
    Keeper(json.loads(os.environ["PODBAY_LINK"]), ClaimFolder(HostConfig(host_storage_dir=ROOT))).run()
    os._exit(0)  # and with it, any call that is under way
