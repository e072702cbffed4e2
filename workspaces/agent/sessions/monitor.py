"""Watches over a session: its deadline, its sandbox, and its limits on idleness, memory and disk."""

import time
from datetime import timedelta

from workspaces.agent.errors import RuntimeUnavailable
from workspaces.agent.runtimes.base import Observation, Seen
from workspaces.agent.sessions import jobs
from workspaces.agent.sessions.disk_monitor import DiskGuard
from workspaces.agent.sessions.disk_rules import idle_seconds
from workspaces.agent.sessions.state import NO_SPACE, Ended, SessionState, no_room
from workspaces.protocol import EndReason, Usage
from workspaces.wording import duration, size

LOOK_SECONDS = 0.75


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
            "/dev/shm included. Its files are safe. Use less, or choose a larger machine type."
            + state.machine.overcommit_note,
        )
    if record.report.ready_at is None:
        state.log.append(seen.output)
        if state.met_full_disk or NO_SPACE in seen.output:
            return no_room()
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
            # Apart, since on a full disk nothing can be told, and the checks matter most then.
            for step in (self._tell_sandbox, self._check):
                try:
                    step()
                except OSError as error:  # no reason to end a session early
                    self.state.complain("could not be checked", error)
            left = self._seconds_left()
            if left <= 0:
                raise time_is_up(self.state)
            self.state.pause(min(LOOK_SECONDS, left))

    def _tell_sandbox(self) -> None:
        state = self.state
        self._follow_time_limit()
        order = state.record.order
        if (status := (state.record.report.warnings, order.idle_limit_seconds, order.wanted)) != self._told:
            state.tell_status()
            self._told = status

    def _check(self) -> None:
        state = self.state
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
