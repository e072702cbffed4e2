"""Bounds the messages that Jupyter keeps for a tab that may reconnect. By itself it keeps them all."""

import heapq
from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from jupyter_client.session import Session
from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager

MAX_BYTES = 10_000_000
MAX_SPARED = 5_000
CUT_NOTICE = "[Output is left out here: it was over 10 MB while this tab was away.]\n"

_OUTPUTS = ("stream", "display_data", "update_display_data", "execute_result", "clear_output", "comm_msg")


class Message(NamedTuple):
    """One message of a kernel, numbered in the order of arrival."""

    number: int
    channel: str
    frames: list[bytes]

    @property
    def size(self) -> int:
        return sum(map(len, self.frames))


class Backlog:
    """The messages that wait for a tab.

    Over its limit, it drops the oldest output of the cell that has most. What ends a cell is spared.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._numbers = count()
        self._spared: deque[Message] = deque(maxlen=MAX_SPARED)
        self._outputs: dict[bytes, deque[Message]] = {}  # by the header of the request
        self._sizes: Counter[bytes] = Counter()
        self._first_dropped: dict[bytes, int] = {}

    def add(self, channel: str, frames: list[bytes]) -> None:
        """Keep a message, and drop old output if there is too much."""
        message = Message(next(self._numbers), channel, frames)
        _, header, request, *_ = self._session.feed_identities(frames)[1]
        if self._session.unpack(header)["msg_type"] not in _OUTPUTS:
            self._spared.append(message)
            return
        self._outputs.setdefault(request, deque()).append(message)
        self._sizes[request] += message.size
        while self._sizes.total() > MAX_BYTES:
            [(largest, _)] = self._sizes.most_common(1)
            dropped = self._outputs[largest].popleft()
            self._sizes[largest] -= dropped.size
            self._first_dropped.setdefault(largest, dropped.number)

    def __len__(self) -> int:
        return len(self._spared) + sum(map(len, self._outputs.values())) + len(self._first_dropped)

    def __iter__(self) -> Iterator[tuple[str, list[bytes]]]:
        notices = [self._notice(request, number) for request, number in self._first_dropped.items()]
        for message in heapq.merge(notices, self._spared, *self._outputs.values()):
            yield message.channel, message.frames

    def _notice(self, request: bytes, number: int) -> Message:
        content = {"name": "stderr", "text": CUT_NOTICE}
        notice = self._session.msg("stream", content, parent=self._session.unpack(request))
        return Message(number, "iopub", self._session.serialize(notice))


class BoundedKernels(AsyncMappingKernelManager):
    """Jupyter's manager of kernels, with a `Backlog` in the place of its unbounded list."""

    def start_buffering(self, kernel_id: str, session_key: str, channels: dict[str, Any]) -> None:
        super().start_buffering(kernel_id, session_key, channels)
        self._kernel_buffers[kernel_id]["buffer"] = backlog = Backlog(self.get_kernel(kernel_id).session)
        for channel, stream in channels.items():
            stream.on_recv(partial(backlog.add, channel))
