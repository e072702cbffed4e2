"""A sandbox's first process. It runs the sandbox's command and set-up, and ends it all at the deadline.

As PID 1 it gets no SIGKILL or SIGSTOP from inside, and when it exits the kernel ends every other process.

Usage: python -m podbay_toolkit.init NAME, where NAME lets the agent find the process again.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from podbay_toolkit import control, memory, messages, open_files, usage
from podbay_toolkit.system.account import add_account

if TYPE_CHECKING:
    from podbay_toolkit.courier import Courier

# The agent stops a session at its deadline. This process steps in only if that has not happened.
DEADLINE_GRACE_SECONDS = 3
COMMAND_STOP_SECONDS = 13
OTHERS_STOP_SECONDS = 2
POLL_SECONDS = 0.5
LAST_WORDS_SECONDS = 2
OUT_OF_DISK = ("disk_full", "disk_quota")

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
_SIGNALS = {signal.SIGTERM, signal.SIGCHLD}


class Init:
    """Starts the sandbox's command and its set-up, and collects every process that ends."""

    def __init__(self, courier: "Courier | None") -> None:
        self.courier = courier
        self.exit_codes: dict[int, int] = {}
        self.deadline = 0.0
        self.terminated = False
        self.command = self.spawn(control.sandbox()["command"])
        self.setup = self.spawn(setup) if (setup := control.sandbox()["setup_command"]) else None

    def spawn(self, command: list[str]) -> int:
        """Start a command in a process group of its own, and return its pid."""
        return os.posix_spawn(command[0], command, os.environ, setpgroup=0, setsigmask=())

    def supervise(self) -> None:
        """Wait until the command ends, the set-up fails or the sandbox must stop."""
        while self.command not in self.exit_codes and not self.setup_exit_code() and not self.must_stop():
            self.wait(POLL_SECONDS)

    def setup_exit_code(self) -> int:
        """Give the set-up's exit code, which is 0 while it runs."""
        return self.exit_codes.get(self.setup, 0) if self.setup else 0

    def must_stop(self) -> bool:
        """Say whether the deadline has passed or the agent has asked for a stop."""
        is_disowned = self.courier is not None and self.courier.is_disowned
        return self.terminated or self.is_overdue() or is_disowned or bool(control.status().get("stopping"))

    def is_overdue(self) -> bool:
        self.deadline = (self.courier.deadline if self.courier else control.deadline()) or self.deadline
        return time.time() > self.deadline + DEADLINE_GRACE_SECONDS

    def deliver_outbox(self, courier: "Courier") -> None:
        """Wait until the agent has all that was published, as the sandbox's files go with it.

        A job's result waits for an agent that is away, for as long as the sandbox may live.
        """
        courier.finish()
        soonest = time.monotonic() + LAST_WORDS_SECONDS
        while not courier.has_finished:
            if time.monotonic() > soonest and (self.terminated or self.is_overdue()):
                return
            self.wait(0.02)

    def stop(self) -> None:
        """End the command first, as Jupyter has edits to save, and then every other process."""
        if control.status().get("end_reason") in OUT_OF_DISK:  # a runaway writer must not go on meanwhile
            self.signal_all(signal.SIGKILL, spared=self.command)
        if self.command not in self.exit_codes:
            os.kill(self.command, signal.SIGTERM)
            self.wait_until(lambda: self.command in self.exit_codes, COMMAND_STOP_SECONDS)
        for stop_signal in (signal.SIGTERM, signal.SIGKILL):
            self.signal_all(stop_signal)
            self.wait_until(lambda: not self.reap(), OTHERS_STOP_SECONDS)

    def signal_all(self, number: int, spared: int | None = None) -> None:
        """Send a signal to every other process of the sandbox, but for `spared`."""
        for process in psutil.Process().children(recursive=True):
            if process.pid != spared:
                with suppress(psutil.Error):
                    process.send_signal(number)

    def wait_until(self, done: Callable[[], bool], seconds: float) -> None:
        """Wait until `done` holds, for `seconds` at most."""
        limit = time.monotonic() + seconds
        while not done() and time.monotonic() < limit:
            self.wait(POLL_SECONDS)

    def wait(self, seconds: float) -> None:
        """Wait for a signal, for `seconds` at most, and collect the children that have ended."""
        received = signal.sigtimedwait(_SIGNALS, seconds)
        self.terminated |= received is not None and received.si_signo == signal.SIGTERM
        self.reap()

    def reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return True
                if pid in (self.command, self.setup):
                    self.exit_codes.setdefault(pid, os.waitstatus_to_exitcode(status))
        except ChildProcessError:
            return False


def _start_courier() -> "Courier | None":
    """Fetch the control folder, in a sandbox that is told where its agent is."""
    if not (link := os.environ.pop("PODBAY_LINK", "")):
        return None
    from podbay_toolkit.courier import Courier  # its imports would slow every other sandbox

    (courier := Courier(link)).start()
    return courier


def _exit_status(code: int) -> int:
    """Choose the status that the runtime shows: a job's own, and a failure if that was cut short."""
    if control.session().get("job"):
        return int(control.published("result").get("exit_code", 128 + signal.SIGTERM))
    return code if code >= 0 else 128 - code


def main() -> None:
    """Run the sandbox to its end, and publish how its command exited."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # the user has the same uid, and could otherwise trace this process
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # for a plain process, which is not PID 1
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    courier = _start_courier()
    if (version := control.sandbox().get("version")) != messages.SPEC_VERSION:
        sys.exit(
            f"The agent sent version {version} of a sandbox's spec, and this toolkit reads version "
            f"{messages.SPEC_VERSION}. Both must be of one release of Podbay."
        )
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    open_files.raise_limit()
    if control.sandbox()["has_apt"]:  # otherwise the agent's own files are mounted there
        with suppress(OSError):  # a full disk must not keep out an owner who wants to delete files
            add_account()
    # Without a time zone database, which slim images lack, glibc takes any TZ for UTC and says nothing.
    os.environ.setdefault("TZDIR", str(control.path("toolkit") / "share/zoneinfo"))
    init = Init(courier)
    meter = memory.CgroupMeter() if control.sandbox()["has_cgroup"] else memory.PollingMeter(init.command)
    # In a thread, so that nothing the meter may block on holds up the deadline.
    threading.Thread(target=usage.watch, args=[meter], daemon=True).start()
    init.supervise()
    code = init.exit_codes.get(init.command) or init.setup_exit_code()
    out_of_memory = code == -signal.SIGKILL and meter.killed_just_now()
    control.publish("exit", {"code": code, "out_of_memory": out_of_memory})
    init.stop()
    if courier:
        init.deliver_outbox(courier)
    os._exit(_exit_status(code) if courier else 0)


if __name__ == "__main__":
    main()
