"""Runs a job's command in place of Jupyter, and publishes what it prints and measures."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from podbay_toolkit import control, enter, provenance
from podbay_toolkit.command_log import Log
from podbay_toolkit.messages import SessionAssignment
from podbay_toolkit.metrics.publisher import metrics_published

CANNOT_RUN = 127
POLL_SECONDS = 0.02
LINGER_SECONDS = 1
GRACE_SECONDS = 10  # less than this process gets itself, so that it can still write the log's end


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
    serves = bool(session["job"] and session["job"]["serves"])  # a team's worker, whose launcher reports
    if not serves:
        control.publish("provenance", provenance.describe())
    with nullcontext() if serves else metrics_published(control.path("outputs")):
        status = run(session, log, stopped)
        log.close()
        was_stopped = stopped.is_set()
    if was_stopped and serves:
        control.publish("result", {"exit_code": 0})
    elif not was_stopped and not (status == -signal.SIGKILL and control.status().get("stopping")):
        control.publish("result", {"exit_code": status if status >= 0 else 128 - status})
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):  # so that the first process asks if memory ran out
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
