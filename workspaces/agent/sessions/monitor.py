"""Watches a session that is ready: its deadline, its sandbox, and its limits on idleness and disk."""

import time
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

from pydantic import ValidationError

from workspaces.agent.errors import RuntimeUnavailable
from workspaces.agent.runtimes.base import Observation
from workspaces.agent.sessions import endings, team
from workspaces.agent.sessions.disk_monitor import DiskMonitor
from workspaces.agent.sessions.state import SessionState
from workspaces.protocol import Usage
from workspaces.protocol.sandbox import ServerStatus, SessionStatus

POLL_SECONDS = 0.75


def observe(state: SessionState) -> Observation | None:
    """Ask the runtime about a session's sandbox. It is None if the runtime cannot be asked."""
    try:
        observation = state.host.runtime.observe(state.sandbox_id)
    except RuntimeUnavailable:
        observation = None
    state.set_runtime_answers(observation is not None)
    return observation


def idle_seconds(server: ServerStatus, *, ready_at: float, now: float) -> float:
    """Count idle time up to the server's last sample. One that has stopped sampling may well be busy."""
    return min(server.sampled_at, now) - max(server.last_active, ready_at)


def _total(usages: list[Usage]) -> Usage:
    """Add up what a team's sandboxes say that they use, unless that is more than a report can carry."""
    names = ("memory_bytes", "cpu_seconds", "ipus_attached", "out_of_memory_kills")
    with suppress(ValidationError):
        if len(usages) > 1:
            return Usage.model_validate(
                {name: sum(getattr(each, name) or 0 for each in usages) for name in names}
            )
    return usages[0]


class SessionMonitor:
    """The second half of a session's life, after `Startup`."""

    def __init__(self, state: SessionState, disk: DiskMonitor) -> None:
        assert state.record.report.ready_at
        self._state = state
        self._channel = state.host.channel
        self._disk = disk
        self._ready_at = state.record.report.ready_at
        self._sent_status: SessionStatus | None = None

    def run(self) -> NoReturn:
        """Poll until the session must end, and then raise `SessionEnded`."""
        while True:
            # Apart, since on a full disk nothing can be sent, and the checks matter most then.
            for step in (self._update_sandbox, self._check):
                try:
                    step()
                except OSError as error:  # no reason to end a session early
                    self._state.log_error_once("could not be checked", error)
            seconds_left = self._seconds_left()
            if seconds_left <= 0:
                raise endings.time_limit_reached(self._state)
            self._state.sleep(min(POLL_SECONDS, seconds_left))

    def _update_sandbox(self) -> None:
        state = self._state
        deadline = self._ready_at + timedelta(seconds=state.record.order.time_limit_seconds)
        if deadline != state.record.report.deadline:
            state.send_deadline(deadline.timestamp())
            state.report_now(deadline=deadline)  # an extension is confirmed only once the sandbox has it
        status = state.status()
        if status != self._sent_status:
            state.send_status(status)
            self._sent_status = status

    def _check(self) -> None:
        state = self._state
        if state.runs_command and state.collect_log():
            state.host.request_sync()
        if state.is_job:
            state.collect_results()
        observation = observe(state)
        if observation and not observation.is_running:
            raise endings.sandbox_exited(state, observation)
        team.check(state)
        self._read_usage()
        self._disk.check()
        self._check_idleness()

    def _read_usage(self) -> None:
        state = self._state
        usage = _total([self._channel.read_usage(id) for id in state.sandbox_ids])
        state.live_usage |= usage.model_dump(include={"memory_bytes", "cpu_seconds", "ipus_attached"})
        kills = max(usage.out_of_memory_kills, state.record.report.usage.out_of_memory_kills)
        state.report_now(usage=Usage(out_of_memory_kills=kills))

    def _check_idleness(self) -> None:
        if limit := self._state.record.order.idle_limit_seconds:
            server = self._channel.read_server(self._state.sandbox_id)
            if idle_seconds(server, ready_at=self._ready_at.timestamp(), now=time.time()) >= limit:
                raise endings.idle(limit)

    def _seconds_left(self) -> float:
        deadline = self._state.record.report.deadline
        assert deadline
        return deadline.timestamp() - time.time()
