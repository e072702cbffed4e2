"""Each quota, for a person and for a project."""

import pytest

from tests.support.world import GIB
from workspaces import protocol
from workspaces.errors import OverQuota
from workspaces.quotas.actions import set_quota
from workspaces.quotas.allowances import Limits
from workspaces.sessions import actions as sessions

HOUR = 3600


@pytest.fixture(params=["user", "project"])
def limit(request, world, host):
    user = world.user()
    return lambda **limits: set_quota(
        user if request.param == "user" else user.personal_project, Limits(**limits), actor=None
    )


def test_quota_of_ipus_at_once(world, limit):
    limit(ipus=4)
    first = world.session()
    with pytest.raises(OverQuota, match="4 IPUs at once"):
        world.session(machine_type="IPUx1")
    assert world.session(machine_type="CPU").state == world.session(world.user("other")).state == "starting"
    sessions.stop(first.workspace, actor=first.user)
    assert world.session().state == "starting"


def test_quota_of_ipu_hours_rolls_over_a_week(world, limit, clock):
    limit(ipu_hours=6)
    session = world.session(time_limit_seconds=HOUR)
    with pytest.raises(OverQuota, match="at most 30 min"):
        world.session(time_limit_seconds=HOUR)
    world.settle()
    world.pass_time(clock, seconds=HOUR)
    with pytest.raises(OverQuota, match="at most 30 min"):
        sessions.start(session.workspace, actor=session.user)
    world.pass_time(clock, days=7)
    assert sessions.start(session.workspace, actor=session.user).state == "starting"


def test_quota_of_workspaces(world, limit):
    limit(workspaces=1)
    world.workspace(start=False)
    with pytest.raises(OverQuota, match="1 workspace is used up"):
        world.workspace(start=False)


def test_disk_quota_is_shared_out_and_its_owner_can_still_get_in(world, host, limit):
    limit(disk_bytes=10 * GIB)
    large, small = world.session(), world.session()
    world.settle()
    host.see(large.id, usage=protocol.Usage(disk_bytes=11 * GIB))
    assert {order.id: order.disk_quota_bytes for order in host.sync().sessions} == {
        large.id: 10 * GIB,
        small.id: 0,
    }
    sessions.stop(large.workspace, actor=large.user)
    world.settle()
    with pytest.raises(OverQuota, match="Open without IPUs"):
        sessions.start(large.workspace, actor=large.user)
    assert sessions.open_files(large.workspace, actor=large.user).state == "starting"
