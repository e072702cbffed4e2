"""An SSH connection that waits for a slow client.

asyncssh's own heeds only a channel's window, which the client chooses, and buffers up to 4 GiB for each.
"""

import asyncio
from typing import cast

import asyncssh

MAX_UNSENT_BYTES = 2**20


class PacedConnection(asyncssh.SSHServerConnection):
    """While too much is unsent, it reads nothing that it might have to answer, and `has_room` is clear."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._paced = cast(asyncio.Transport, transport)
        self._paced.set_write_buffer_limits(MAX_UNSENT_BYTES)
        super().connection_made(transport)

    def pause_writing(self) -> None:
        self.has_room.clear()
        self._paced.pause_reading()

    def resume_writing(self) -> None:
        self.has_room.set()
        self._paced.resume_reading()
