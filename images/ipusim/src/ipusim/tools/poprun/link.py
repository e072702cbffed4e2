"""The connection between poprun and a worker. Each proves to the other that it has the job's key."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import threading
from multiprocessing import AuthenticationError, connection
from typing import Any

from ipusim.errors import SimulatorError

DEFAULT_PORT = 8091
HANDSHAKE_SECONDS = 20
# A host that answers no probe, from this long after its last word, is lost a minute later.
KEEP_ALIVE = {socket.TCP_KEEPIDLE: 30, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 6}

# A kind, then its values.
Event = tuple[Any, ...]
CLOSED = ("closed",)


def key() -> bytes:
    if not os.environ.get("IPUSIM_POPRUN_KEY"):
        raise SimulatorError(
            "A run on several hosts needs the same secret in IPUSIM_POPRUN_KEY on each, and "
            "poprun-worker running there. To run on this machine alone, leave --host out."
        )
    return os.fsencode(os.environ["IPUSIM_POPRUN_KEY"])


def port() -> int:
    text = os.environ.get("IPUSIM_POPRUN_PORT") or str(DEFAULT_PORT)
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise SimulatorError(f"IPUSIM_POPRUN_PORT is {text!r}. Set it to a port, from 1 to 65535.")
    return int(text)


class Link:
    def __init__(self, connected: socket.socket, *, is_worker: bool) -> None:
        connected.settimeout(None)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in {socket.TCP_NODELAY: 1, **KEEP_ALIVE}.items():
            connected.setsockopt(socket.IPPROTO_TCP, option, value)
        self._socket = connected
        self._connection = connection.Connection(os.dup(connected.fileno()))
        self._sending = threading.Lock()
        self._authenticate(is_worker)

    def _authenticate(self, is_worker: bool) -> None:
        steps = [connection.deliver_challenge, connection.answer_challenge]
        self._limit_reads(HANDSHAKE_SECONDS)
        try:
            for step in steps if is_worker else reversed(steps):
                step(self._connection, key())
        except AuthenticationError:
            raise SimulatorError("its IPUSIM_POPRUN_KEY is not the same as this one") from None
        except (AssertionError, EOFError, OSError):
            raise SimulatorError("what answers there is not poprun") from None
        self._limit_reads(0)

    def _limit_reads(self, seconds: int) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", seconds, 0))

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, *event: Any) -> None:
        """Send an event. If the other end is gone, the next receive() says so."""
        with self._sending, contextlib.suppress(OSError):
            self._connection.send(event)

    def receive(self) -> Event:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            return CLOSED

    def finish_sending(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
