"""Keeps child processes running, and takes them along when it goes."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path

from podbay.up import children

STEADY_SECONDS = 10
LONGEST_PAUSE_SECONDS = 15
STOP_SECONDS = 8
MAX_LOG_BYTES = 20 * 2**20


@dataclass
class Service:
    name: str
    serve: Callable[[], object]
    log: Path
    process: BaseProcess | None = None
    started_at: float = 0
    restart_at: float | None = None
    pause: float = field(default=0, repr=False)

    def start(self) -> None:
        """Start the process, with its output in its log."""
        self.process = children.fork(self.name, self._run)
        self.started_at, self.restart_at = time.monotonic(), None

    def _run(self) -> None:
        os.setsid()  # Ctrl-C must reach only the supervisor, for sessions stop before services do
        os.chdir("/")
        with open(os.devnull) as nothing, self.log.open("ab") as log:
            for descriptor, file in enumerate((nothing, log, log)):
                os.dup2(file.fileno(), descriptor)
        self.serve()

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
                and (status := service.process.exitcode) is not None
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
        """End every service. The first goes last, since the others use it."""
        processes = [service.process for service in self._services if service.process]
        _end(processes[1:])
        _end(processes[:1])


def _end(processes: list[BaseProcess]) -> None:
    """End processes together, and kill one that takes too long."""
    for process in processes:
        process.terminate()
    give_up = time.monotonic() + STOP_SECONDS
    while any(process.is_alive() for process in processes) and time.monotonic() < give_up:
        time.sleep(0.02)
    for process in processes:
        process.kill()
        process.join()
