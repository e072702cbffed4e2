"""Carries the channel's files over the network, in a sandbox that shares no folder with its agent.

It runs in the first process. The other end is workspaces/agent/runtimes/kubernetes/channel.py.
A message is a line of JSON that names a file, and then some of that file's bytes.
"""

import json
import os
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import websocket

from podbay_toolkit import control

MESSAGES = [
    f"{name}.json"
    for name in ("setup", "server", "usage", "metrics", "provenance", "result", "exit", "scratch")
]
LOG_BLOCK_BYTES = 2**20
MOST_LOG_BYTES = 8 * 2**20
EAGER_POLL_SECONDS, POLL_SECONDS = 0.02, 0.2  # before the session is ready, and after
RETRY_SECONDS = 0.5
SILENCE_SECONDS = 30  # the agent pings more often than this
MEASURE_SECONDS = 10
UNKNOWN_SANDBOX = 410


class Courier:
    """Keeps a connection to the agent, and makes a new one whenever it breaks."""

    def __init__(self, link: str) -> None:
        self._link = json.loads(link)
        self.deadline: float | None = None  # kept here, as the user can write to the control folder
        self.is_disowned = False  # the agent has no such sandbox any more
        self._has_orders = threading.Event()
        self._is_finishing = threading.Event()
        self._has_delivered = threading.Event()

    def start(self) -> None:
        """Return once the control folder is filled, or exit if the agent does not want this sandbox."""
        threading.Thread(target=self._stay_connected, daemon=True).start()
        if not self._has_orders.wait(self._link["wait_seconds"]) or self.is_disowned:
            raise SystemExit(
                f"The agent at {self._link['url']} gave this sandbox no work, or is out of reach."
            )
        control.outbox().mkdir(exist_ok=True)
        threading.Thread(target=self._keep_measuring, daemon=True).start()

    def finish(self) -> None:
        """Send the outbox for the last time."""
        _measure_scratch()
        self._is_finishing.set()

    @property
    def has_finished(self) -> bool:
        return self._has_delivered.is_set() or self.is_disowned

    def _stay_connected(self) -> None:
        context = ssl.create_default_context(cadata=self._link["certificate"])
        context.check_hostname = False  # only the agent's own certificate is trusted
        while not self.has_finished:
            try:
                connection = websocket.create_connection(
                    self._link["url"],
                    timeout=SILENCE_SECONDS,
                    header={"Authorization": f"Bearer {self._link['key']}"},
                    sslopt={"context": context},
                    http_no_proxy=["*"],
                    skip_utf8_validation=True,
                )
                try:
                    self._receive(connection)
                finally:
                    connection.shutdown()
            except websocket.WebSocketBadStatusException as refusal:
                if refusal.status_code == UNKNOWN_SANDBOX:
                    self.is_disowned = True
                    self._has_orders.set()
            except (OSError, websocket.WebSocketException):
                pass
            time.sleep(RETRY_SECONDS)

    def _receive(self, connection: websocket.WebSocket) -> None:
        is_sending = False
        while message := connection.recv():
            if isinstance(message, bytes):
                self._store(message)
            elif message == "delivered":
                self._has_delivered.set()
                return
            else:  # the control folder is whole
                _ring_bell()
                self._has_orders.set()
                if not is_sending:
                    threading.Thread(target=self._send_outbox, args=[connection], daemon=True).start()
                    is_sending = True

    def _store(self, message: bytes) -> None:
        header, _, content = message.partition(b"\n")
        name, mode = json.loads(header)
        if name == "deadline":
            self.deadline = float(content)
        file = control.control_dir() / name
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
        draft.write_bytes(content)
        draft.chmod(mode)
        draft.replace(file)

    def _send_outbox(self, connection: websocket.WebSocket) -> None:
        def send(name: str, offset: int, content: bytes) -> None:
            connection.send_binary(json.dumps([name, offset]).encode() + b"\n" + content)

        sent: dict[str, bytes] = {}
        offset = 0
        with suppress(OSError, websocket.WebSocketException):  # the next connection sends it all again
            while connection.connected:
                is_last = self._is_finishing.is_set()
                # Read before the log and sent after it, so that the log is always as far as they are.
                messages = {name: _read(control.outbox() / name) for name in MESSAGES}
                while offset < MOST_LOG_BYTES and (block := _read(control.outbox() / "log", offset)):
                    send("log", offset, block)
                    offset += len(block)
                for name, content in messages.items():
                    if content != sent.get(name, b""):
                        send(name, 0, content)
                sent = messages
                if is_last:
                    connection.send("finished")
                    return
                self._is_finishing.wait(POLL_SECONDS if control.status() else EAGER_POLL_SECONDS)

    def _keep_measuring(self) -> None:
        pause: float = MEASURE_SECONDS
        while not self._is_finishing.wait(pause):
            began = time.monotonic()
            _measure_scratch()
            pause = max(MEASURE_SECONDS, 30 * (time.monotonic() - began))


def _ring_bell() -> None:
    bell = control.control_dir() / "bell"
    with suppress(FileExistsError):
        os.mkfifo(bell)
    if control.session():
        with suppress(OSError):  # nobody waits yet
            os.close(os.open(bell, os.O_WRONLY | os.O_NONBLOCK))


def _measure_scratch() -> None:
    folders = [str(control.path("run")), str(control.path("tmp")), "/localdata"]
    with suppress(OSError, IndexError, ValueError):
        sizes = subprocess.run(["du", "-scB1", "--", *folders], capture_output=True).stdout
        control.publish("scratch", {"bytes": int(sizes.splitlines()[-1].split()[0])})


def _read(file: Path, offset: int = 0) -> bytes:
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)  # the user may have put a FIFO there
    except OSError:
        return b""
    try:
        return os.pread(descriptor, LOG_BLOCK_BYTES, offset)
    finally:
        os.close(descriptor)
