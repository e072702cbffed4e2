"""Runs a command for `podbay exec` and `podbay cp`. docs/reference/session.md describes the messages."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from typing import Any

from jupyter_server.auth.decorator import ws_authenticated
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from podbay_toolkit import enter

BLOCK_BYTES = 2**16
STDOUT, STDERR = b"\1", b"\2"
BAD_REQUEST = 1008


class CommandSocket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    """Runs the command in the first message, and carries its input, its output and its exit code."""

    process: asyncio.subprocess.Process | None = None

    @property
    def ping_interval(self) -> int:
        """Send no pings, since an answer would wait behind input that the command has not read yet."""
        return 0

    @ws_authenticated
    async def get(self, *args: Any, **kwargs: Any) -> None:
        await super().get(*args, **kwargs)

    async def on_message(self, message: str | bytes) -> None:
        if self.process is None:
            await self._start(message)
        elif isinstance(message, bytes) and (stdin := self.process.stdin):
            with suppress(OSError, RuntimeError):  # it has stopped reading
                if message:
                    stdin.write(message)
                    await stdin.drain()
                else:
                    stdin.close()

    def on_close(self) -> None:
        if self.process and self.process.returncode is None:
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGHUP)  # as when a terminal closes

    async def _start(self, message: str | bytes) -> None:
        try:
            program, *arguments = words = json.loads(message)["command"]
            if not isinstance(words, list):
                raise TypeError
            pipe = asyncio.subprocess.PIPE
            self.process = await asyncio.create_subprocess_exec(
                *enter.prefix(),
                program,
                *arguments,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                cwd="/",
                start_new_session=True,
            )
        except (ValueError, KeyError, TypeError, OSError):
            self.close(BAD_REQUEST, 'The command could not be started. Send {"command": [WORD, ...]} first.')
        else:
            self._following = asyncio.create_task(self._follow(self.process))

    async def _follow(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout and process.stderr
        with self.settings["podbay_tabs"].activity.working(), suppress(WebSocketClosedError):
            await asyncio.gather(self._pass_on(STDOUT, process.stdout), self._pass_on(STDERR, process.stderr))
            status = await process.wait()
            await self.write_message({"exit_code": status if status >= 0 else 128 - status})
            self.close()

    async def _pass_on(self, channel: bytes, stream: asyncio.StreamReader) -> None:
        while block := await stream.read(BLOCK_BYTES):
            await self.write_message(channel + block, binary=True)
