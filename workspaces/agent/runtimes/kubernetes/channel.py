"""A channel over the network. The agent keeps the files, and a courier in each pod keeps a copy of them.

The other end is images/toolkit/podbay_toolkit/courier.py.
"""

import json
import os
import stat
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection

from workspaces.agent.channel.files import TOP_IS_OPEN, FileChannel
from workspaces.agent.config import HostConfig
from workspaces.agent.runtimes.kubernetes.links import Handler, LinkServer
from workspaces.filesystem import DiskUsage, read_untrusted, write_atomically
from workspaces.protocol.common import Count
from workspaces.protocol.sandbox import SandboxSpec

MESSAGES = {
    f"{name}.json"
    for name in ("setup", "server", "usage", "metrics", "provenance", "result", "exit", "scratch")
}
MAX_MESSAGE_BYTES = 2**18
MAX_LOG_BYTES = 10 * 2**20
_SENT_LAST = ("session.json", "check.json", "status.json")  # a sandbox acts as soon as it finds these
_HEADER = TypeAdapter(tuple[str, Count])


class _Scratch(BaseModel):
    bytes: Count = 0


class _Link:
    """One courier's connection."""

    def __init__(self, connection: ServerConnection) -> None:
        self.connection = connection
        self.changed = threading.Event()
        self.is_open = True


class LinkedChannel(FileChannel):
    """Sends each file of a control folder as it changes, and files away what comes back."""

    def __init__(self, config: HostConfig, links: LinkServer) -> None:
        super().__init__(config)
        self._server = links
        self._links: dict[str, _Link] = {}
        links.route("sandboxes", self._find)

    def invitation(self, sandbox_id: str) -> str:
        """Give what the sandbox's courier needs in order to connect."""
        return self._server.invitation("sandboxes", sandbox_id)

    def is_linked(self, sandbox_id: str) -> bool:
        return (link := self._links.get(sandbox_id)) is not None and link.is_open

    def deadline(self, sandbox_id: str) -> float | None:
        """Give the last deadline that was sent, or was about to be."""
        text = read_untrusted(self.folder(sandbox_id).control, "deadline")
        return float(text) if text else None

    def create(self, spec: SandboxSpec, *, deadline: float, tls: bool) -> None:
        super().create(spec, deadline=deadline, tls=tls)
        self._write(spec.id, TOP_IS_OPEN, "")  # nothing in a pod could open it, so none is to wait for that

    def measure_scratch(self, sandbox_id: str) -> DiskUsage:
        return DiskUsage(self._receive(sandbox_id, "scratch", _Scratch).bytes, inodes=0)

    def remove(self, sandbox_id: str) -> None:
        super().remove(sandbox_id)
        if link := self._links.pop(sandbox_id, None):
            link.connection.close()

    def _write(self, sandbox_id: str, name: str, content: str | bytes) -> None:
        super()._write(sandbox_id, name, content)
        if link := self._links.get(sandbox_id):
            link.changed.set()

    def _find(self, sandbox_id: str) -> Handler | None:
        return partial(self._serve, sandbox_id) if self.folder(sandbox_id).control.is_dir() else None

    def _serve(self, sandbox_id: str, connection: ServerConnection) -> None:
        earlier, link = self._links.get(sandbox_id), _Link(connection)
        self._links[sandbox_id] = link
        if earlier:
            earlier.connection.close()
        threading.Thread(target=self._keep_sending, args=[sandbox_id, link], daemon=True).start()
        try:
            for message in connection:
                if isinstance(message, bytes):
                    self._file_away(sandbox_id, message)
                else:
                    connection.send("delivered")
        except (OSError, ValidationError):  # the courier connects again, and sends it all again
            pass
        finally:
            link.is_open = False
            link.changed.set()

    def _file_away(self, sandbox_id: str, message: bytes) -> None:
        header, _, content = message.partition(b"\n")
        name, offset = _HEADER.validate_json(header)
        file = self.folder(sandbox_id).run / "outbox" / name
        if name in MESSAGES:
            write_atomically(file, content[:MAX_MESSAGE_BYTES])
        elif name == "log" and offset + len(content) <= MAX_LOG_BYTES:
            file.touch()
            with file.open("r+b") as log:
                log.seek(offset)
                log.write(content)

    def _keep_sending(self, sandbox_id: str, link: _Link) -> None:
        control = self.folder(sandbox_id).control
        sent: dict[Path, tuple[int, int]] = {}
        with suppress(ConnectionClosed, OSError), link.connection:
            while link.is_open:
                link.changed.clear()
                for file, facts in _files_in(control):
                    if sent.get(file) != (version := (facts.st_ino, facts.st_mtime_ns)):
                        header = json.dumps([str(file.relative_to(control)), stat.S_IMODE(facts.st_mode)])
                        link.connection.send(header.encode() + b"\n" + file.read_bytes())
                        sent[file] = version
                link.connection.send("whole")
                link.changed.wait()


def _files_in(control: Path) -> list[tuple[Path, os.stat_result]]:
    """List the files in the order in which to send them. What follows the work was written after it."""
    last = [control / name for name in _SENT_LAST if (control / name).exists()]
    others = [file for file in control.rglob("*") if file.parent != control or file.name not in _SENT_LAST]
    found = []
    for file in (*others, *last):
        is_draft = file.name.startswith(".") and file.parent in (control, control / "git")
        with suppress(FileNotFoundError):
            if not is_draft and stat.S_ISREG((facts := file.stat()).st_mode):
                found.append((file, facts))
    return found
