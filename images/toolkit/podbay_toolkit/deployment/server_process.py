"""One run of a deployment's server."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import textwrap
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

import psutil

from podbay_toolkit import control, enter
from podbay_toolkit.command_log import Log
from podbay_toolkit.deployment.front_door import Address
from podbay_toolkit.messages import SessionAssignment

LISTEN_SECONDS = 600
STOP_SECONDS = 10  # less than this process gets itself
POLL_SECONDS = 0.04
PROBE_SECONDS = 2
PORT_VARIABLES = ("PORT", "FLASK_RUN_PORT", "GRADIO_SERVER_PORT", "STREAMLIT_SERVER_PORT", "UVICORN_PORT")
_LOOPBACKS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


class CannotServe(Exception):
    """The server is given up. The text gives the cause and the remedy."""


class ServerProcess:
    """Starts the command on entry, and ends it with all that it started on exit."""

    def __init__(self, session: SessionAssignment, log: Log) -> None:
        assert session["job"]
        self._job, self._log = session["job"], log
        self._port = _free_port()
        self._output_end = b""

    async def __aenter__(self) -> Self:
        variables = [f"{name}={self._port}" for name in PORT_VARIABLES]
        try:
            self._process = subprocess.Popen(
                [*enter.prefix(), "env", *variables, "STREAMLIT_SERVER_HEADLESS=true", *self._job["command"]],
                cwd=Path(control.path("notebooks"), self._job["folder"]),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        except OSError as error:
            cause = f"The server cannot start in {self._job['folder']}: {error.strerror}."
            raise CannotServe(f"{cause} Check the deployment's path.") from None
        assert self._process.stdout
        self._output = self._process.stdout.fileno()
        os.set_blocking(self._output, False)
        asyncio.get_running_loop().add_reader(self._output, self._read_output)
        return self

    async def __aexit__(self, *_: object) -> None:
        for stop_signal in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, stop_signal)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), STOP_SECONDS)
        asyncio.get_running_loop().remove_reader(self._output)

    async def address(self) -> Address:
        """Wait until it answers HTTP: on $PORT, or while it has not opened that, on any port."""
        give_up = time.monotonic() + LISTEN_SECONDS
        not_http: set[Address] = set()
        while self._process.poll() is None:
            listening = self._listening()
            for address in self._on_own_port(listening) or listening - not_http:
                if is_http := await _speaks_http(address):
                    return address
                if is_http is not None:
                    not_http.add(address)
            if time.monotonic() > give_up:
                cause = f"The server did not answer within {LISTEN_SECONDS // 60} minutes."
                raise CannotServe(f"{cause} Have it serve HTTP on the port in $PORT.")
            await asyncio.sleep(POLL_SECONDS)
        await self.wait()
        if self._process.returncode == 0:
            raise CannotServe(
                "The command ended without listening. Have it serve HTTP on $PORT, in the foreground."
            )
        raise CannotServe(f"The server did not start. It {self.last_words()}")

    async def move_to_own_port(self, lead_to: Callable[[Address], None]) -> None:
        """Have callers led to $PORT if it answers later. The first port may have been only for metrics."""
        for _ in range(LISTEN_SECONDS):
            for address in self._on_own_port(self._listening()):
                if await _speaks_http(address):
                    lead_to(address)
                    return
            await asyncio.sleep(1)

    def _on_own_port(self, addresses: set[Address]) -> set[Address]:
        return {each for each in addresses if each[1] == self._port}

    async def wait(self) -> None:
        """Wait until it has ended, and take in the last that it printed."""
        if self._process.poll() is None:
            await asyncio.to_thread(self._process.wait)
        self._read_output()

    def ending(self) -> str:
        """Say how it ended, as in "exited with status 1"."""
        if (code := self._process.returncode) == -signal.SIGKILL:
            return "was killed, as happens when memory runs out"
        return (
            f"exited with status {code}"
            if code >= 0
            else f"was ended by a signal ({signal.strsignal(-code)})"
        )

    def last_words(self) -> str:
        """Say how it ended, and with which line."""
        lines = _COLOURS.sub("", self._output_end.decode(errors="replace")).strip().splitlines()
        if not lines or self._process.returncode < 0:
            return f"{self.ending()}."
        # Whole words, since half a secret would not be recognised and hidden.
        line = textwrap.shorten(lines[-1], 800, break_long_words=False, break_on_hyphens=False)
        return f"{self.ending()}: {line}"

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._output, 2**20):
                self._log.add(data)
                self._output_end = (self._output_end + data)[-(2**14) :]
            else:
                asyncio.get_running_loop().remove_reader(self._output)

    def _listening(self) -> set[Address]:
        found = set()
        with suppress(psutil.Error):
            top = psutil.Process(self._process.pid)
            for process in (top, *top.children(recursive=True)):
                with suppress(psutil.Error):
                    found |= {
                        (_LOOPBACKS.get(each.laddr.ip, each.laddr.ip), each.laddr.port)
                        for each in process.net_connections("tcp")
                        if each.status == psutil.CONN_LISTEN
                    }
        return found


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


async def _speaks_http(address: Address) -> bool | None:
    """Say whether it answers as HTTP does. None is silence, since a server may bind before it loads."""
    try:
        reader, writer = await asyncio.open_connection(*address)
        with closing(writer):
            writer.write(b"OPTIONS * HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            return await asyncio.wait_for(reader.readexactly(5), PROBE_SECONDS) == b"HTTP/"
    except TimeoutError:
        return None
    except (OSError, asyncio.IncompleteReadError):
        return False
