"""What one person can take of a fleet under default settings."""

import pytest

from tests.support.jobs import ipujob, submit
from tests.support.world import GIB, fresh
from workspaces.agent.config import HostConfig
from workspaces.errors import Conflict, OverQuota
from workspaces.models import Session
from workspaces.sessions import actions as sessions


@pytest.fixture
def host(world):
    default = HostConfig()
    return world.host(cores=default.cores, memory_bytes=default.memory_bytes)


@pytest.fixture
def crowded(world, host):
    for _ in range(32):
        world.session(world.user("eager"), machine_type="CPU")


def test_cpu_sessions_leave_room_for_every_ipu_and_for_files(world, crowded):
    assert Session.objects.placed().count() == 16
    assert {world.session(machine_type="IPUx1").state for _ in range(16)} == {"starting"}
    assert sessions.open_files(world.workspace(start=False), actor=world.user()).state == "starting"


def test_cpu_sessions_leave_room_for_a_job_on_the_whole_pod(world, crowded):
    job = submit(ipujob(ipusPerJobInstance="16"), actor=world.user())
    assert (job.plan.cores, job.plan.memory_bytes) == (64, 192 * GIB)
    assert fresh(job).workers.get().session.state == "starting"


def test_a_person_has_a_few_workspaces_open_without_ipus(world, host):
    user, made = world.user(), [world.workspace(start=False, name=f"No. {n}") for n in range(5)]
    for workspace in made[:4] * 2:
        sessions.open_files(workspace, actor=user)
    with pytest.raises(OverQuota, match=r"4 workspaces open without IPUs.*No\. 3"):
        sessions.open_files(made[4], actor=user)
    sessions.stop(made[0], actor=user)
    assert sessions.open_files(made[4], actor=user).state == "starting"


def test_workspaces_open_without_ipus_are_booked(world):
    world.host(ipus=1, cores=6, memory_bytes=12 * GIB)

    def open_files(name):
        user = world.user(name)
        return sessions.open_files(world.workspace(user, start=False, machine_type="IPUx1"), actor=user)

    assert open_files("first").state == open_files("second").state == "starting"
    with pytest.raises(Conflict, match="has room"):
        open_files("third")
    assert world.session(machine_type="IPUx1").state == "starting"
