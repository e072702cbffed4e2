"""Watches over a session: its deadline, its sandbox, and its limits on idleness, memory and disk."""

import logging
import time
from concurrent.futures import Future
from datetime import timedelta

from workspaces.host.background import in_background
from workspaces.host.errors import RuntimeUnavailable
from workspaces.host.files import disk_usage
from workspaces.host.limits import duration, idle_seconds, size
from workspaces.host.runtimes.base import Observation, Seen
from workspaces.host.sessions import jobs
from workspaces.host.sessions.state import Ended, SessionState
from workspaces.protocol import EndReason, Usage

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.75
DISK_WARNING = "The workspace is over its disk quota"


def look(state: SessionState) -> Observation | None:
    """None if the runtime cannot be asked."""
    try:
        seen = state.machine.runtime.observe(state.record.sandbox)
    except RuntimeUnavailable:
        seen = None
    state.note_reachable(seen is not None)
    return seen


def why_it_exited(state: SessionState, seen: Observation) -> Ended:
    record, last = state.record, state.mailbox.exit()
    if state.is_job and (ended := jobs.own_end(state)):
        return ended
    if record.report.deadline and time.time() >= record.report.deadline.timestamp():
        return time_is_up(state)
    if (last.out_of_memory or seen.out_of_memory) and record.order.spec:
        return Ended(
            EndReason.OUT_OF_MEMORY,
            f"The session ran out of memory: its limit is {size(record.order.spec.memory_bytes)}, files in "
            "/dev/shm included. Its files are safe. Use less, or choose a larger machine type.",
        )
    if record.report.ready_at is None:
        state.log.append(seen.output)
        return Ended(
            EndReason.SETUP_FAILED,
            "The sandbox ended before it was ready. See the log, then start again.",
        )
    if state.is_job:
        return Ended(EndReason.EXITED, "Its sandbox was killed, or removed from its host.")
    if seen.seen is Seen.ABSENT:
        cause = "The session's sandbox was removed from its host"
    else:
        cause = (
            "Jupyter was shut down or crashed"
            if last.code is not None
            else "The session's sandbox was killed"
        )
    return Ended(EndReason.EXITED, f"{cause}. Its files are safe; start the workspace again.")


def time_is_up(state: SessionState) -> Ended:
    limit = duration(state.record.order.time_limit_seconds)
    if state.is_job:
        return Ended(EndReason.TIME_LIMIT, "It reached the job's time limit.")
    return Ended(
        EndReason.TIME_LIMIT,
        f"The session reached its time limit of {limit}. Its files are safe; start the workspace again.",
    )


class DiskGuard:
    """Measures in the background, and less often the longer that takes."""

    PAUSE_SECONDS = (2, 60)
    PAUSE_PER_SECOND_SPENT = 30

    def __init__(self, state: SessionState) -> None:
        self.state = state
        self._measuring: Future[int] | None = None
        self._due = 0.0
        self._warning = next(
            (each for each in state.record.report.warnings if each.startswith(DISK_WARNING)), ""
        )

    def with_warning(self, warnings: list[str]) -> list[str]:
        others = [each for each in warnings if not each.startswith(DISK_WARNING)]
        return [*others, self._warning] if self._warning else others

    def check(self) -> None:
        if self._measuring is None and time.monotonic() >= self._due:
            self._measuring = in_background(self._measure)
        elif self._measuring and self._measuring.done():
            measured, self._measuring = self._measuring, None
            self._judge(measured.result())

    def _measure(self) -> int:
        state, began = self.state, time.monotonic()
        assert state.record.order.spec
        workspace = state.machine.storage.workspace(state.record.order.spec.workspace_id)
        project = state.machine.storage.project(state.record.order.spec.project_id)
        state.lasting_bytes = disk_usage(workspace.root)
        own = state.lasting_bytes + disk_usage(state.mailbox.run, state.mailbox.tmp, state.mailbox.localdata)
        shared, has_files = disk_usage(project.root), any(project.storage.glob("*"))
        state.measured |= {"disk_bytes": own, "project_bytes": shared, "project_has_files": has_files}
        shortest, longest = self.PAUSE_SECONDS
        pause = (time.monotonic() - began) * self.PAUSE_PER_SECOND_SPENT
        self._due = time.monotonic() + min(longest, max(shortest, pause))
        return own + shared

    def _judge(self, used: int) -> None:
        state, quota = self.state, self.state.record.order.disk_quota_bytes
        self._warning = ""
        if quota is not None:
            grace = state.machine.config.host_disk_grace_seconds
            watch, verdict = state.record.disk.after(used, quota, now=time.time(), grace=grace)
            state.remember(disk=watch)
            if verdict == "stop":
                raise Ended(
                    EndReason.DISK_QUOTA,
                    f"It used {size(used)} of disk, /storage included, and its quota is {size(quota)}. "
                    "Its files are safe. "
                    + ("Delete some." if state.is_job else "Open it without IPUs, and delete some."),
                )
            if verdict != "fine":
                threat = f"within {duration(grace)}" if verdict == "growing" else "if it grows"
                self._warning = (
                    f"{DISK_WARNING} of {size(quota)}, and will be stopped {threat}. Delete some files."
                )
        state.announce(warnings=self.with_warning(state.record.report.warnings))


class Guard:
    def __init__(self, state: SessionState, disk: DiskGuard) -> None:
        assert state.record.report.ready_at
        self.state = state
        self.disk = disk
        self.ready_at = state.record.report.ready_at
        self._told: object = None

    def run(self) -> None:
        """Returns only by raising `Ended`."""
        while True:
            try:
                self._check()
            except OSError:  # such as a full disk, which is no reason to end a session early
                logger.exception("Session %s could not be checked", self.state.record.order.id)
            left = self._seconds_left()
            if left <= 0:
                raise time_is_up(self.state)
            self.state.pause(min(LOOK_SECONDS, left))

    def _check(self) -> None:
        state = self.state
        self._follow_time_limit()
        order = state.record.order
        if (status := (state.record.report.warnings, order.idle_limit_seconds, order.wanted)) != self._told:
            state.tell_status()
            self._told = status
        if state.is_job and state.take_log():
            state.machine.news()
        if (seen := look(state)) and seen.seen is not Seen.RUNNING:
            raise why_it_exited(state, seen)
        usage = state.mailbox.usage()
        state.measured |= usage.model_dump(include={"memory_bytes", "cpu_seconds", "ipus_attached"})
        kills = max(usage.out_of_memory_kills, state.record.report.usage.out_of_memory_kills)
        state.announce(usage=Usage(out_of_memory_kills=kills))
        self.disk.check()
        self._check_idleness()

    def _follow_time_limit(self) -> None:
        """An extension is confirmed only once the sandbox has it."""
        deadline = self.ready_at + timedelta(seconds=self.state.record.order.time_limit_seconds)
        if deadline != self.state.record.report.deadline:
            self.state.mailbox.set_deadline(deadline.timestamp())
            self.state.announce(deadline=deadline)

    def _seconds_left(self) -> float:
        assert self.state.record.report.deadline
        return self.state.record.report.deadline.timestamp() - time.time()

    def _check_idleness(self) -> None:
        limit = self.state.record.order.idle_limit_seconds
        idle = idle_seconds(self.state.mailbox.server(), ready_at=self.ready_at.timestamp(), now=time.time())
        if limit and idle >= limit:
            raise Ended(
                EndReason.IDLE,
                f"The session was idle for {duration(limit)}: nothing ran and nobody typed. "
                "Its files are safe; start the workspace again.",
            )
