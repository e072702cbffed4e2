"""The workers that a job's launcher runs PopRun on: more sandboxes of one session, on the same files."""

from dataclasses import replace
from functools import partial
from uuid import UUID, uuid5

from workspaces.agent.background import in_background
from workspaces.agent.devices.base import Allocation
from workspaces.agent.errors import RuntimeUnavailable, SetupError
from workspaces.agent.runtimes.base import Observation, Sandbox
from workspaces.agent.sessions import endings, sandboxes
from workspaces.agent.sessions.state import SessionEnded, SessionState
from workspaces.protocol import EndReason, JobWorkload, Partition
from workspaces.wording import size


def allocate(state: SessionState) -> list[Allocation]:
    """Reserve the IPUs of each of a session's sandboxes. A team has them all, and its launcher none."""
    partition, workers = state.spec.partition, len(state.team_ids)
    shares = (
        [Partition(first=partition.first, count=0), *partition.split(workers)] if workers else [partition]
    )
    allocations = [state.host.devices.allocate(*pair) for pair in zip(_holders(state), shares, strict=True)]
    key = {"IPUSIM_POPRUN_KEY": state.record.token} if workers else {}
    return [replace(each, variables=each.variables | key) for each in allocations]


def release(state: SessionState) -> None:
    for holder in _holders(state):
        state.host.devices.release(holder)


def workers_of(state: SessionState, launcher: Sandbox, ipus: list[Allocation]) -> list[Sandbox]:
    """Describe the team's sandboxes, given each one's IPUs."""
    workload = state.spec.workload
    if state.team_ids and not state.host.runtime.traits.has_networks:
        raise SetupError(
            "Several workers need a host with Docker or Kubernetes, and this one runs processes. "
            "Leave workersPerJobInstance at 1; poprun can start several instances in the one worker."
        )
    pods = workload.pods[1:] if isinstance(workload, JobWorkload) else []
    return [
        replace(launcher, id=id, device_mounts=share.mounts, job_pod=pods[number] if pods else None)
        for number, (id, share) in enumerate(zip(state.team_ids, ipus, strict=True))
    ]


def prepare(state: SessionState, workers: list[Sandbox], ipus: list[Allocation], deadline: float) -> None:
    """Open the workers' channels, and give each its work. The launcher's set-up serves them all."""
    for worker, share in zip(workers, ipus, strict=True):
        sandboxes.create_channel(state.host, worker, "job", deadline=deadline, has_setup=False)
        sandboxes.assign_team_worker(state.host, worker, state.record.order, state.spec, share)


def addresses_once_up(state: SessionState) -> list[str] | None:
    """Give the workers' addresses if all of them run. Raises `SessionEnded` if one never will."""
    observations = check(state)
    are_up = all(state.host.channel.read_usage(id).memory_bytes is not None for id in state.team_ids)
    addresses = [each.address for each in observations if each and each.address]
    return addresses if are_up and len(addresses) == len(observations) else None


def check(state: SessionState) -> list[Observation | None]:
    """Look at each worker, and end the session if one has ended. None stands for one that cannot be seen."""
    observations: list[Observation | None] = []
    for number, id in enumerate(state.team_ids):
        try:
            observations.append(observation := state.host.runtime.observe(id))
        except RuntimeUnavailable:
            observations.append(None)
            continue
        if not observation.is_running:
            raise _worker_ended(state, number, observation)
    return observations


def stop_all(state: SessionState, grace_seconds: float) -> None:
    """Stop the session's sandboxes side by side."""
    stops = [in_background(partial(state.host.runtime.stop, id, grace_seconds)) for id in state.sandbox_ids]
    for error in [stop.exception() for stop in stops]:
        if error:
            raise error


def _worker_ended(state: SessionState, number: int, observation: Observation) -> SessionEnded:
    channel, id = state.host.channel, state.team_ids[number]
    if observation.problem:
        return endings.setup_failed(f"Worker {number} did not start, so none did. {observation.problem}")
    if observation.out_of_memory or channel.read_exit(id).out_of_memory:
        limit = size(sandboxes.share_of_each(state.spec).memory_bytes)
        return SessionEnded(
            EndReason.OUT_OF_MEMORY, f"Worker {number} ran out of memory: its limit is {limit}."
        )
    state.log.append(channel.read_log(id, 0).decode(errors="replace")[-2000:])
    reason = EndReason.EXITED if state.record.report.ready_at else EndReason.SETUP_FAILED
    return SessionEnded(reason, f"Worker {number} ended, or was removed, so the others were stopped.")


def _holders(state: SessionState) -> list[UUID]:
    session_id = state.record.order.id
    return [session_id, *(uuid5(session_id, str(number)) for number in range(len(state.team_ids)))]
