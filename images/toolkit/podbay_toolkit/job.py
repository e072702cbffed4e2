"""Runs a job's command in place of Jupyter, and keeps what it prints within the log's limit."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from podbay_toolkit import control, enter
from podbay_toolkit.messages import SessionAssignment

HEAD_BYTES = 800_000
TAIL_BYTES = 100_000
SET_UP_BYTES = 50_000  # that may come before the head without shortening it
CANNOT_RUN = 127
POLL_SECONDS = 0.02
LINGER_SECONDS = 1
GRACE_SECONDS = 10  # less than this process gets itself, so that it can still write the log's end


class Log:
    """A job's output. Past the limit only the end is kept, for that is where the error is."""

    def __init__(self, file: Path) -> None:
        self._file = file.open("ab", buffering=0)
        self._room = max(0, HEAD_BYTES - max(0, self._file.tell() - SET_UP_BYTES))
        self._tail = b""
        self._left_out = 0
        self._at_line_start = True

    def add(self, data: bytes) -> None:
        """Take what the command has printed."""
        if not self._tail:
            shown = data if len(data) <= self._room else data[: data.rfind(b"\n", 0, self._room) + 1]
            self._room -= len(shown)
            self._write(shown)
            if data := data[len(shown) :]:
                self.say("[The log has reached its limit. Its last part follows when the command has ended.]")
        self._left_out += max(0, len(self._tail) + len(data) - TAIL_BYTES)
        self._tail = (self._tail + data)[-TAIL_BYTES:]

    def say(self, line: str) -> None:
        """Write a line of Podbay's own."""
        self._end_line()
        self._write(f"{line}\n".encode(errors="replace"))

    def close(self) -> None:
        """Write the end that was held back."""
        if self._left_out:
            broken = self._tail.find(b"\n") + 1
            self.say(f"[{self._left_out + broken:,} bytes are left out here.]")
            self._tail = self._tail[broken:]
        self._write(self._tail)
        self._end_line()

    def _end_line(self) -> None:
        if not self._at_line_start:
            self._write(b"\n")

    def _write(self, data: bytes) -> None:
        if data:
            self._at_line_start = data.endswith(b"\n")
            with suppress(OSError):  # a full disk must not end the command
                self._file.write(data)


def run(session: SessionAssignment, log: Log, stopped: threading.Event) -> int:
    """Run the command, and return its status, negative for a signal. Set `stopped` if it was told to stop."""
    job = session["job"]
    assert job
    team = control.status().get("team")
    folder = Path(session["environment"]["PODBAY_NOTEBOOKS"], job["folder"])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        process = subprocess.Popen(
            [*enter.prefix(), *(job["command"] or ["(no command)"])],
            cwd=folder,
            env=os.environ | ({"IPUSIM_POPRUN_HOSTS": ",".join(team)} if team else {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    except OSError as error:
        log.say(f"The command cannot start in {folder}: {error.strerror}. Choose another workingDir.")
        return CANNOT_RUN

    def pass_on(number: int, frame: object) -> None:
        stopped.set()
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL if number == signal.SIGALRM else number)
        signal.alarm(GRACE_SECONDS)

    signal.signal(signal.SIGTERM, pass_on)
    signal.signal(signal.SIGALRM, pass_on)
    assert process.stdout
    limit = float("inf")
    while time.monotonic() < limit:  # a process that it left behind may hold the pipe open
        if select.select([process.stdout], [], [], 0.2)[0]:
            if not (data := os.read(process.stdout.fileno(), 2**16)):
                break
            log.add(data)
            if job["echoes"]:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
        if process.poll() is not None:
            limit = min(limit, time.monotonic() + LINGER_SECONDS)
    return process.wait()


def main() -> None:
    """Wait for the order to run, run the command once, and publish its exit code."""
    session = control.wait_for_session()
    while not control.status().get("run"):
        time.sleep(POLL_SECONDS)
    log, stopped = Log(control.outbox() / "log"), threading.Event()
    status = run(session, log, stopped)
    log.close()
    if stopped.is_set() and session["job"] and session["job"]["serves"]:
        control.publish("result", {"exit_code": 0})
    elif not stopped.is_set() and not (status == -signal.SIGKILL and control.status().get("stopping")):
        control.publish("result", {"exit_code": status if status >= 0 else 128 - status})
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):  # so that the first process asks if memory ran out
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
