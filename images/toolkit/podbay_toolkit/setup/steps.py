"""How set-up reports to the agent, and runs commands under a time limit."""

import os
import signal
import subprocess
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from podbay_toolkit import control, enter

INSTALL_SECONDS = 1200  # for all of a start's packages and scripts


class Failed(Exception):
    """The session cannot start. The text gives the cause and the remedy."""


@dataclass(frozen=True)
class Outcome:
    """How a command ended, and all that it printed."""

    code: int
    output: str
    timed_out: bool

    @property
    def ok(self) -> bool:
        """Whether it succeeded."""
        return self.code == 0

    def last_line(self, *prefixes: str) -> str:
        """Give the last line that starts with one of `prefixes`, or else the very last."""
        lines = self.output.strip().splitlines() or [f"it exited with status {self.code}"]
        line = next((line for line in reversed(lines) if line.startswith(prefixes)), lines[-1])
        for prefix in prefixes:
            line = line.removeprefix(prefix)
        # Whole words, since half a secret would not be recognised and hidden.
        return textwrap.shorten(
            line.strip().rstrip("."), 300, placeholder=" …", break_long_words=False, break_on_hyphens=False
        )


class Progress:
    """The set-up's report to the agent, which reads it as a `SetupProgress`."""

    def __init__(self) -> None:
        self._facts: dict[str, Any] = {"warnings": []}

    def update(self, **facts: Any) -> None:
        """Change some of the report's fields, and publish it."""
        self._facts |= facts
        control.publish("setup", self._facts)

    def publish_with_retries(self) -> None:
        """Publish until it works. The agent waits for the last report, which a full disk may have lost."""
        while not control.publish("setup", self._facts):
            time.sleep(0.5)

    def log(self, line: str) -> None:
        """Add a line to the session's log."""
        control.log(line)

    def warn(self, *sentences: str) -> None:
        """Log warnings, and have each shown to the user once."""
        for sentence in sentences:
            self.log(f"Warning: {sentence}")
            if sentence not in self._facts["warnings"]:
                self.update(warnings=[*self._facts["warnings"], sentence])

    @contextmanager
    def attempt(self, *, vital: bool = False) -> Iterator[None]:
        """Let a failure end the set-up if the step is vital, and else make it a warning."""
        try:
            yield
        except (Failed, OSError, ValueError) as error:  # the last for text that no command or file can hold
            problem = str(error)
            if not isinstance(error, Failed):
                problem = (
                    f"The workspace could not be set up: {error}. Open it without IPUs to mend its files."
                )
            if vital:
                raise Failed(problem) from error
            self.warn(problem)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        until: float,
        cwd: Path | None = None,
        environment: Mapping[str, str] | None = None,
        quiet: bool = False,
        watch: Callable[[], None] = lambda: None,
    ) -> Outcome:
        """Run a command with no terminal to prompt on, and kill it at the monotonic time `until`.

        `watch` is called every second meanwhile, and ends the command by raising.
        """
        process = subprocess.Popen(
            [*(enter.prefix() if environment is None else []), *command],
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,  # also turns the carriage returns of progress meters into lines
            errors="replace",
            start_new_session=True,
        )
        lines: list[str] = []
        reader = threading.Thread(target=self._collect, args=[process, lines, quiet], daemon=True)
        reader.start()
        waiter = threading.Thread(target=process.wait, daemon=True)  # `wait` with a limit would poll
        waiter.start()
        try:
            while waiter.is_alive() and time.monotonic() < until:
                waiter.join(min(1, until - time.monotonic()))
                if waiter.is_alive():
                    watch()
        finally:
            _kill_group(process.pid)
        code = process.wait()
        reader.join(5)  # a daemon that it left behind may hold the pipe open
        return Outcome(code, "".join(lines), timed_out=code != 0 and time.monotonic() >= until)

    def _collect(self, process: subprocess.Popen[str], lines: list[str], quiet: bool) -> None:
        assert process.stdout
        last_meter = 0.0
        for line in process.stdout:
            if "% (" in line and "done" not in line:  # one of git's meters
                if time.monotonic() < last_meter + 1:
                    continue
                last_meter = time.monotonic()
            lines.append(line)
            if not quiet:
                self.log(line.rstrip())


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def duration(seconds: float) -> str:
    """Write a time limit in minutes or seconds."""
    return f"{seconds / 60:g} minutes" if seconds >= 120 else f"{seconds:g} seconds"
