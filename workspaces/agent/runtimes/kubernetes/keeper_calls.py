"""How an agent calls a keeper's methods, over a WebSocket.

A call is a `Call`, and its answer ends with a `Reply` of the kind "result" or "error". Before that, a reply
"upload" says that blocks follow, and "download" asks for them. An empty block ends a stream.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import BaseModel
from websockets.sync.connection import Connection

from workspaces.agent.errors import HostError

BLOCK_BYTES = 2**20
WORKERS = 8  # connections that take calls


class Call(BaseModel):
    method: str
    arguments: dict[str, Any]


class Reply(BaseModel):
    kind: Literal["upload", "download", "result", "error"]
    value: Any = None
    errno: int | None = None

    def as_error(self) -> Exception:
        text = str(self.value)[:1000]
        return OSError(self.errno, text) if self.errno else HostError(text)


def send_blocks(connection: Connection, blocks: Iterable[bytes]) -> None:
    for block in blocks:
        for start in range(0, len(block), BLOCK_BYTES):
            connection.send(block[start : start + BLOCK_BYTES])
    connection.send(b"")


def receive_blocks(connection: Connection) -> Iterator[bytes]:
    """Give a stream's blocks, and raise if its sender fails in the middle."""
    while block := connection.recv():
        if isinstance(block, str):
            raise Reply.model_validate_json(block).as_error()
        yield block
