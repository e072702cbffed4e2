"""What one person may have with no quota at all. The ceilings are lowered, as the real ones are far away."""

from functools import partial

import pytest

from tests.support.jobs import ipujob, submit
from workspaces.errors import OverQuota
from workspaces.models import Session
from workspaces.quotas import allowances, ceilings
from workspaces.quotas.actions import set_quota
from workspaces.sessions import actions as sessions
from workspaces.storage import copies, downloads, storage_tasks, trash


@pytest.fixture(autouse=True)
def host(world):
    return world.host()


def make_workspace(world, user):
    return world.workspace(user, start=False)


def make_and_delete_workspace(world, user):
    trash.delete(make_workspace(world, user), actor=user)


def make_job(world, user):
    submit(ipujob(), actor=user)


def make_session(world, user):
    sessions.stop(world.workspace(user), actor=user)


def make_log(world, user):
    Session.objects.filter(pk=world.session(user).pk).update(log_length=1)


def make_download(world, user):
    workspace = world.workspace(user, machine_type="IPUx1")
    world.settle()
    downloads.request(workspace, "notebooks", "files", actor=user)


@pytest.mark.parametrize(
    ("ceiling", "make"),
    [
        ("MAX_WORKSPACES", make_workspace),
        ("MAX_NEW_WORKSPACES_A_DAY", make_and_delete_workspace),
        ("MAX_JOBS", make_job),
        ("MAX_SESSIONS_A_DAY", make_session),
        ("MAX_LOG_CHARACTERS", make_log),
        ("MAX_DOWNLOADS", make_download),
    ],
)
def test_a_runaway_script_is_refused_and_others_are_not(world, monkeypatch, ceiling, make):
    monkeypatch.setattr(ceilings, ceiling, 2)
    again = partial(make, world, world.user())
    again()
    again()
    with pytest.raises(OverQuota, match="which is the limit"):
        again()
    make(world, world.user("other"))


def test_a_quota_may_allow_more_workspaces(world, monkeypatch):
    monkeypatch.setattr(ceilings, "MAX_WORKSPACES", 1)
    set_quota(world.user(), allowances.Limits(workspaces=2), actor=None)
    assert make_workspace(world, world.user()) != make_workspace(world, world.user())


def test_one_persons_copies_hold_up_neither_anothers_nor_a_purge(world, host):
    eager, other = world.user(), world.user("other")
    source, unwanted, others = (world.workspace(user, machine_type="IPUx1") for user in (eager, eager, other))
    world.settle()
    for _ in range(storage_tasks.AT_ONCE + 1):
        copies.fork(source, actor=eager, start=False)
    fork = copies.fork(others, actor=other, start=False)
    trash.delete(unwanted, actor=eager)
    trash.purge(unwanted, actor=eager)
    world.settle()
    assert {fork.id, unwanted.id} < {order.workspace_id for order in host.sync().storage_tasks}
