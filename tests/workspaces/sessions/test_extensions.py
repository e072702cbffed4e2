"""Giving a running session more time."""

from datetime import timedelta

import pytest

from tests.support.world import fresh
from workspaces.errors import Conflict
from workspaces.fleet import hosts
from workspaces.policy import policy
from workspaces.quotas.actions import set_quota
from workspaces.quotas.allowances import Limits
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions

HOUR = 3600


def test_an_extension_counts_once_the_host_confirms_it(world, holder):
    extended = extensions.extend(holder, 600, actor=holder.user)
    assert extended.deadline == holder.deadline
    assert not extensions.is_confirmed(extended)
    world.settle()
    assert fresh(holder).deadline == holder.deadline + timedelta(seconds=600)
    assert extensions.is_confirmed(fresh(holder))


def test_an_extension_keeps_to_policy(world, holder, monkeypatch):
    with pytest.raises(Conflict, match=r"at most 6 h left at a time\. Ask for at most 5 h"):
        extensions.extend(holder, 5 * HOUR + 1, actor=holder.user)
    monkeypatch.setattr(policy, "max_session_seconds", 2 * HOUR)
    with pytest.raises(Conflict, match="at most 2 h in all"):
        extensions.extend(holder, HOUR + 1, actor=holder.user)
    set_quota(holder.user, Limits(ipu_hours=20), actor=None)
    with pytest.raises(Conflict, match=r"weekly quota.*at most 15 min"):
        extensions.extend(holder, 901, actor=holder.user)


def test_an_extension_never_breaks_a_promised_start(world, host):
    short, long = world.session(time_limit_seconds=HOUR), world.session(time_limit_seconds=2 * HOUR)
    world.settle()
    waiting = world.session(world.user("waiting"), machine_type="IPUx16")
    with pytest.raises(Conflict, match="promised"):
        extensions.extend(long, 60, actor=long.user)
    extensions.extend(short, HOUR, actor=short.user)
    world.settle()
    sessions.stop_session(world.session(machine_type="CPU"), actor=short.user)
    assert fresh(waiting).latest_start == waiting.latest_start


def test_a_cordon_does_not_let_an_extension_break_a_promise(world, host, holder):
    hosts.cordon(host.row, actor=None)
    extensions.extend(holder, 60, actor=holder.user)
    hosts.uncordon(host.row, actor=None)
    world.session()
    hosts.cordon(host.row, actor=None)
    with pytest.raises(Conflict, match="promised"):
        extensions.extend(holder, 60, actor=holder.user)
