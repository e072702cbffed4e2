"""Keeps child processes running, and takes them along when it goes."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

STEADY_SECONDS = 10
LONGEST_PAUSE_SECONDS = 15
STOP_SECONDS = 8
MAX_LOG_BYTES = 20 * 2**20

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


@dataclass
class Service:
    name: str
    command: list[str]
    log: Path
    variables: dict[str, str]
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    restart_at: float | None = None
    pause: float = field(default=0, repr=False)

    def start(self) -> None:
        """Start the process, with its output in its log."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.variables,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must reach only us, for sessions stop before services do
                preexec_fn=lambda: _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self.started_at, self.restart_at = time.monotonic(), None

    def trim_log(self) -> None:
        """Move a long log aside, and begin it again."""
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
            os.truncate(self.log, 0)


class Supervisor:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._services: list[Service] = []

    def add(self, service: Service) -> None:
        self._services.append(service)
        service.start()

    def tend(self) -> None:
        """Restart what has died: at once, and then with growing pauses if it keeps dying."""
        now = time.monotonic()
        for service in self._services:
            service.trim_log()
            if (
                service.restart_at is None
                and service.process
                and (status := service.process.poll()) is not None
            ):
                steady = now - service.started_at > STEADY_SECONDS
                service.pause = 0 if steady else min(2 * service.pause + 0.5, LONGEST_PAUSE_SECONDS)
                service.restart_at = now + service.pause
                how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                self._say(
                    f"The {service.name} service {how}, and is being restarted. Its log is {service.log}."
                )
            if service.restart_at is not None and now >= service.restart_at:
                service.start()

    def stop(self) -> None:
        """End every service, and kill one that takes too long."""
        processes = [service.process for service in self._services if service.process]
        for process in processes:
            process.terminate()
        give_up = time.monotonic() + STOP_SECONDS
        for process in processes:
            try:
                process.wait(max(0, give_up - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
