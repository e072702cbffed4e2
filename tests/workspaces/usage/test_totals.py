"""Totals are the same before and after they are rolled up, and outlast the history that they count."""

from datetime import timedelta

import pytest

from tests.support.world import fresh
from workspaces import protocol
from workspaces.models import Event, Session
from workspaces.policy import policy
from workspaces.sessions import actions as sessions
from workspaces.usage import retention, totals


@pytest.fixture
def ended(world, host, running, clock):
    """Has logged a line, and used four IPUs for five minutes. No sweep has run."""
    host.see(running.id, log=protocol.LogChunk(offset=0, text="a line\n"))
    clock.advance(minutes=5)
    host.sync()
    sessions.stop(running.workspace, actor=running.user)
    world.settle()
    return fresh(running)


def ipu_hours(clock):
    today = clock.now.date()
    return sum(totals.ipu_hours_by_day_and_user(today - timedelta(days=365), today).values())


def test_rolling_up_changes_no_total(ended, clock):
    before = totals.counters()
    assert (before["ipu_seconds", ""], before["ended", "user"], before["starts", ""]) == (1200, 1, 1)
    assert ipu_hours(clock) == pytest.approx(1 / 3)

    assert totals.roll_up() and not totals.roll_up()
    assert not Session.objects.filter(rolled_up=False).exists()
    assert totals.counters() == before
    assert ipu_hours(clock) == pytest.approx(1 / 3)


@pytest.mark.parametrize(("retention_days", "is_kept"), [(None, True), (60, True), (30, False)])
def test_history_stays_unless_it_is_past_the_retention_period(
    ended, clock, monkeypatch, retention_days, is_kept
):
    monkeypatch.setattr(policy, "retention_days", retention_days)
    totals.roll_up()
    before = totals.counters()
    clock.advance(days=40)
    retention.remove_expired()
    assert Event.objects.exists() == is_kept
    assert fresh(ended).log_text() == ("a line\n" if is_kept else "")
    assert (ipu_hours(clock) > 0) == is_kept
    assert totals.counters() == before
