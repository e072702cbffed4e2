"""The faults. Each arranges its sessions, does its harm, undoes it, and checks all that must hold."""

import itertools
import shutil
import time
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from docker.errors import APIError, NotFound

from tests.agent.control_plane import eventually
from tests.faults import checks, outages
from tests.faults.fleet import CONTROL_PLANE, SERVICES, SILENCE_SECONDS
from tests.faults.outages import OUTAGES

SHORTEST_SESSION_SECONDS = 10


@dataclass
class Outcome:
    met: str  # what the session was doing as the fault struck; quick work may have outrun it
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
    stage.fleet.stop_database()
    stage.fleet.postgres.start()
    checks.queues_are_consumed(stage.fleet)
    checks.all_is_well(stage)
    return Outcome(met)


def kill_everything(stage, state):
    """Only the sandboxes are left. The services come back before their database does."""
    fleet, met = stage.fleet, stage.row(stage.arrange(state)).state
    fleet.kill(*SERVICES)
    with outages.database_down(fleet):
        fleet.start(*SERVICES)
    checks.queues_are_consumed(fleet)
    checks.all_is_well(stage)
    return Outcome(met)


def overlap(first, second, stage, state):
    """Two outages at once, for up to longer than a host may be silent. Either may end first."""
    fleet, met = stage.fleet, stage.row(stage.arrange(state)).state
    unready = stage.unready()
    with ExitStack() as one, ExitStack() as other:
        one.enter_context(OUTAGES[first](fleet))
        other.enter_context(OUTAGES[second](fleet))
        time.sleep(stage.random.uniform(0, SILENCE_SECONDS + 1))
        stage.random.choice([one, other]).close()
    if "fill-disk" in (first, second):
        stage.excuse_failed_starts(unready, "disk_full")
    checks.queues_are_consumed(fleet)
    checks.all_is_well(stage)
    return Outcome(met)


def fill_disk(stage, state):
    """A start may fail, if it says why. Sessions that do not grow run on, and a stop needs no room."""
    fleet, visitor = stage.fleet, stage.arrange(state)
    met, unready = stage.row(visitor).state, stage.unready()
    with outages.disk_filled(fleet):
        eventually(lambda: fleet.ask("SELECT 1 FROM workspaces_host WHERE disk_full"), "the host to say so")
        if state == "stopping":
            stage.await_end(visitor)
        checks.kernels_hold_their_variables(stage)
    stage.excuse_failed_starts(unready, "disk_full")
    checks.all_is_well(stage)
    return Outcome(met)


def run_away(stage, state="running"):
    """A cell writes without end. Only its session is stopped, and its owner can get in to delete the file."""
    fleet, visitor = stage.fleet, stage.lone_visitor()
    fleet.small_disk()
    visitor.kernel.send("!cat /dev/zero > runaway")
    stage.vacate(visitor, "disk_full")
    stage.await_end(visitor)
    checks.nothing_is_stuck(stage)
    eventually(lambda: shutil.disk_usage(fleet.storage).free > 2**20, "room for other people's saves")
    stage.move_in(stage.resident)
    with stage.files_opened(visitor) as jupyter:
        jupyter.http.delete("api/contents/runaway").raise_for_status()
    checks.all_is_well(stage)
    return Outcome(state)


def cut_host_off(stage, state):
    fleet, visitor = stage.fleet, stage.arrange(state)
    met = stage.row(visitor).state
    with outages.host_cut_off(fleet):
        eventually(lambda: _host_is_offline(fleet) or time.sleep(0.3), "the host to be called offline")
        assert stage.row(stage.resident).state == "running", "silence ended a session"
        checks.kernels_hold_their_variables(stage)
    checks.all_is_well(stage)
    return Outcome(met)


def _host_is_offline(fleet):
    return fleet.api("GET", "/admin/hosts")["items"][0]["state"] == "offline"


def remove_container(stage, state, during=nullcontext):
    """With a session queued, the container is the one that it waits for. Times how long that goes unseen."""
    fleet, visitor = stage.fleet, stage.arrange(state)
    victim = stage.seated if state == "queued" else visitor
    resident = stage.row(stage.resident).sandbox

    def theirs():
        found = fleet.containers()
        return [found[each]["Id"] for each in found if each != resident and found[each]["State"] == "running"]

    doomed = theirs() if state == "stopping" else eventually(theirs, "a container to remove")
    met, began = stage.row(visitor).state, time.monotonic()
    with during(fleet):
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
    with outages.killed(down, fleet):
        assert time.time() < deadline, "the services went down too late to prove anything"
        with suppress(NotFound):
            fleet.docker.wait(f"podbay-{session.sandbox}", timeout=180)
        seconds = time.time() - deadline
    assert seconds >= 0, "the sandbox ended before its deadline"
    stage.vacate(visitor, "time_limit")
    checks.queues_are_consumed(fleet)
    checks.all_is_well(stage)
    return Outcome(state, seconds)


IN_ANY_STATE = {
    **{f"kill-{name}": partial(kill, name) for name in ("web", "gateway", "worker", "agent", "redis")},
    "restart-postgres": restart_postgres,
    "kill-everything": kill_everything,
    "fill-disk": fill_disk,
    "remove-container": remove_container,
    "cut-host-off": cut_host_off,
}
PAIRS = {
    **{"+".join(pair): partial(overlap, *pair) for pair in itertools.combinations(OUTAGES, 2)},
    **{
        f"{name}+remove-container": partial(remove_container, during=outage)
        for name, outage in OUTAGES.items()
        if name != "fill-disk"  # the session's end would have two true reasons
    },
}
DEADLINES = {
    "deadline-without-control-plane": partial(outlast_deadline, CONTROL_PLANE),
    "deadline-without-agent-either": partial(outlast_deadline, SERVICES),
}
