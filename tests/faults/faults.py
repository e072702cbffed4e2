"""The faults. Each arranges its sessions, does its harm, undoes it, and checks all that must hold."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from docker.errors import APIError, NotFound

from tests.faults import checks
from tests.faults.fleet import CONTROL_PLANE
from tests.host.control_plane import eventually

SHORTEST_SESSION_SECONDS = 10


@dataclass
class Outcome:
    met: str  # the session's state as the fault struck; a quick start or stop may have outrun it
    seconds: float | None = None


def kill(service, stage, state):
    fleet, visitor = stage.fleet, stage.arrange(state)
    met = stage.row(visitor).state
    fleet.kill(service)
    fleet.start(service)
    if service in ("redis", "worker"):
        checks.queues_are_consumed(fleet)
    checks.all_is_well(stage)
    return Outcome(met)


def restart_postgres(stage, state):
    met = stage.row(stage.arrange(state)).state
    stage.fleet.restart_database()
    checks.queues_are_consumed(stage.fleet)
    checks.all_is_well(stage)
    return Outcome(met)


def cut_host_off(stage, state):
    fleet, visitor = stage.fleet, stage.arrange(state)
    met = stage.row(visitor).state
    fleet.relay.cut()
    try:
        eventually(lambda: _host_is_offline(fleet) or time.sleep(0.3), "the host to be called offline")
        assert stage.row(stage.resident).state == "running", "silence ended a session"
        checks.kernels_hold_their_variables(stage)
    finally:
        fleet.relay.mend()
    checks.all_is_well(stage)
    return Outcome(met)


def _host_is_offline(fleet):
    return fleet.api("GET", "/admin/hosts")["items"][0]["state"] == "offline"


def remove_container(stage, state):
    """With a session queued, the container is the one that it waits for. Times how long that goes unseen."""
    fleet, visitor = stage.fleet, stage.arrange(state)
    victim = stage.seated if state == "queued" else visitor
    resident = stage.row(stage.resident).sandbox

    def theirs():
        found = fleet.containers()
        return [found[each]["Id"] for each in found if each != resident and found[each]["State"] == "running"]

    doomed = theirs() if state == "stopping" else eventually(theirs, "a container to remove")
    met, began = stage.row(visitor).state, time.monotonic()
    for container in doomed:
        with suppress(*[APIError] if state == "stopping" else []):  # the agent may be removing it too
            fleet.docker.remove_container(container, force=True)
    eventually(lambda: stage.row(victim).state not in ("starting", "running"), "the loss to be noticed")
    seconds = time.monotonic() - began
    if state != "stopping":
        stage.vacate(victim, "exited", *["setup_failed"] if state == "starting" else [])
    checks.all_is_well(stage)
    return Outcome(met, seconds if state in ("queued", "running") else None)


def outlast_deadline(down, stage, state="running"):
    """Times how long after its deadline the sandbox's last process ends, with those services down."""
    fleet, visitor = stage.fleet, stage.start_afresh(time_limit_seconds=SHORTEST_SESSION_SECONDS)
    session = stage.await_running(visitor)
    deadline = session.deadline.timestamp()
    fleet.kill(*down)
    try:
        assert time.time() < deadline, "the services went down too late to prove anything"
        with suppress(NotFound):
            fleet.docker.wait(f"podbay-{session.sandbox}", timeout=180)
        seconds = time.time() - deadline
    finally:
        fleet.start(*down)
    assert seconds >= 0, "the sandbox ended before its deadline"
    stage.vacate(visitor, "time_limit")
    checks.queues_are_consumed(fleet)
    checks.all_is_well(stage)
    return Outcome(state, seconds)


IN_ANY_STATE = {
    **{f"kill-{name}": partial(kill, name) for name in ("web", "gateway", "worker", "agent", "redis")},
    "restart-postgres": restart_postgres,
    "remove-container": remove_container,
    "cut-host-off": cut_host_off,
}
DEADLINES = {
    "deadline-without-control-plane": partial(outlast_deadline, CONTROL_PLANE),
    "deadline-without-agent-either": partial(outlast_deadline, [*CONTROL_PLANE, "agent"]),
}
