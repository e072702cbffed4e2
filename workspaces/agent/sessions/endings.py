"""Why a session has ended, in words for its user."""

import time

from workspaces.agent.runtimes.base import Observation, SandboxState
from workspaces.agent.sessions.sandboxes import share_of_each
from workspaces.agent.sessions.state import SessionEnded, SessionState
from workspaces.filesystem import mentions_full_disk
from workspaces.protocol import EndReason
from workspaces.wording import duration, size

START_AGAIN = "Its files are safe; start the workspace again."


def sandbox_exited(state: SessionState, observation: Observation) -> SessionEnded:
    """Work out why a sandbox is no longer running."""
    report, sandbox_exit = state.record.report, state.host.channel.read_exit(state.sandbox_id)
    if observation.problem:
        return setup_failed(observation.problem)
    if problem := state.log.masked(state.host.channel.read_server(state.sandbox_id).problem):
        return SessionEnded(EndReason.EXITED if report.ready_at else EndReason.SETUP_FAILED, problem)
    if state.is_job and (ended := _command_exited(state, out_of_memory=sandbox_exit.out_of_memory)):
        return ended
    if report.deadline and time.time() >= report.deadline.timestamp():
        return time_limit_reached(state)
    if sandbox_exit.out_of_memory or observation.out_of_memory:
        return SessionEnded(
            EndReason.OUT_OF_MEMORY,
            f"The session ran out of memory: its limit is {size(state.spec.memory_bytes)}, files in "
            "/dev/shm included. Its files are safe. Use less, or choose a larger machine type."
            + state.host.overcommit_note,
        )
    if report.ready_at is None:
        state.log.append(observation.output)
        if state.met_full_disk or mentions_full_disk(observation.output):
            return disk_full()
        return SessionEnded(
            EndReason.SETUP_FAILED, "The sandbox ended before it was ready. See the log, then start again."
        )
    if state.runs_command:
        return SessionEnded(EndReason.EXITED, "Its sandbox was killed, or removed from its host.")
    if observation.state is SandboxState.ABSENT:
        cause = "The session's sandbox was removed from its host"
    elif sandbox_exit.code is None:
        cause = "The session's sandbox was killed"
    else:
        cause = "Jupyter was shut down or crashed"
    return SessionEnded(EndReason.EXITED, f"{cause}. {START_AGAIN}")


def setup_failed(problem: str) -> SessionEnded:
    """End a start that met a problem, which may be that the disk or a file system's quota is full."""
    return SessionEnded(
        EndReason.DISK_FULL if mentions_full_disk(problem) else EndReason.SETUP_FAILED, problem
    )


def time_limit_reached(state: SessionState) -> SessionEnded:
    """End a session at its deadline."""
    if state.is_job:
        return SessionEnded(EndReason.TIME_LIMIT, "It reached the job's time limit.")
    if state.spec.workload.kind == "deployment":
        return SessionEnded(EndReason.TIME_LIMIT, "Its lease on its machine ran out.")
    limit = duration(state.record.order.time_limit_seconds)
    return SessionEnded(EndReason.TIME_LIMIT, f"The session reached its time limit of {limit}. {START_AGAIN}")


def idle(limit_seconds: int) -> SessionEnded:
    """End a session that nobody has used for that long."""
    message = f"The session was idle for {duration(limit_seconds)}: nothing ran and nobody typed."
    return SessionEnded(EndReason.IDLE, f"{message} {START_AGAIN}")


def disk_full() -> SessionEnded:
    """End a session for which the host has no room."""
    remedy = "Delete a workspace and empty the trash, or tell the operator."
    return SessionEnded(EndReason.DISK_FULL, f"Disk full: its host has no room for it. {remedy}")


def _command_exited(state: SessionState, *, out_of_memory: bool) -> SessionEnded | None:
    """End a job whose command ended by itself, even while no agent was there to see it."""
    code = state.host.channel.read_job_result(state.sandbox_id).exit_code
    if code is None:
        return None
    state.update_report(exit_code=code)
    if code and out_of_memory:
        limit = size(share_of_each(state.spec).memory_bytes)
        message = f"It ran out of memory: its limit is {limit}, /dev/shm included."
        return SessionEnded(EndReason.OUT_OF_MEMORY, message + state.host.overcommit_note)
    return SessionEnded(EndReason.EXITED, f"It exited with status {code}.")
