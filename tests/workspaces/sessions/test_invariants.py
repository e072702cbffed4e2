"""Whatever people, hosts and the clock do, in whatever order, the invariants hold."""

from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import combinations

import pytest
from django.db import transaction
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from tests.support.classroom import period
from tests.support.world import World, fresh
from workspaces.errors import Invalid, Refusal
from workspaces.fleet import hosts
from workspaces.fleet.reports import take_report
from workspaces.models import Host, IpuHold, QueueEntry, Reservation, Role, Session, Workspace
from workspaces.policy import PRESUMED_GONE_AFTER
from workspaces.projects import actions as projects
from workspaces.projects import members
from workspaces.protocol import Phase
from workspaces.quotas.actions import set_quota
from workspaces.quotas.allowances import Limits
from workspaces.reservations import actions as reservations
from workspaces.reservations import maintenance
from workspaces.reservations.periods import DoesNotFit
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions
from workspaces.sessions.snapshot import windows_ahead
from workspaces.storage import trash

machine_types = st.sampled_from(["CPU", "IPUx1", "IPUx4", "IPUx16"])
any_host = st.integers(0, 2)

USERS_QUOTA = Limits(ipus=9, ipu_hours=2, workspaces=4)
PROJECTS_QUOTA = Limits(ipus=5, ipu_hours=1.5, workspaces=3)


class Fleet(RuleBasedStateMachine):
    """People at work on three hosts. User "a" and the project "Team" have quotas."""

    made = Bundle("workspaces")

    def __init__(self, clock):
        super().__init__()
        self.clock, self.world = clock, World()
        self.savepoint = transaction.savepoint()
        self.world.host("large")
        self.world.host("small", ipus=4)
        self.world.host("sharing", ipus=4, storage_pool="large")
        self.limited_user = self.world.user("a")
        self.team = projects.create("Team", actor=self.limited_user)
        members.set_member(self.team, self.world.user("b").username, Role.EDITOR, actor=self.limited_user)
        set_quota(self.limited_user, USERS_QUOTA, actor=None)
        set_quota(self.team, PROJECTS_QUOTA, actor=None)

    def teardown(self):
        """Once every host answers and every limit has passed, nothing is left."""
        try:
            for host in self.world.hosts:
                host.silent, host.facts["faulty_ipus"] = False, []
                hosts.uncordon(host.row, actor=None)
            for _ in range(40):
                if Session.objects.live().exists():
                    self.world.pass_time(self.clock, days=1)
            assert not Session.objects.live().exists()
            assert not IpuHold.objects.exists()
        finally:
            transaction.savepoint_rollback(self.savepoint)

    @initialize(target=made)
    def crowd(self):
        self.create("c", "IPUx16", 600)
        self.create("d", "IPUx16", 600)
        return self.create("a", "IPUx4", 600)

    @rule(
        target=made,
        user=st.sampled_from("abcde"),
        machine=machine_types,
        seconds=st.sampled_from([60, 600, 3600]),
        in_team=st.booleans(),
    )
    def create(self, user, machine, seconds, in_team=False):
        recipe = {"machine_type": machine, "time_limit_seconds": seconds}
        try:
            return self.world.workspace(self.world.user(user), project="Team" if in_team else "", **recipe)
        except Refusal:
            return multiple()

    @rule(workspace=made, verb=st.sampled_from([sessions.start, sessions.stop, trash.delete, trash.restore]))
    def act(self, workspace, verb):
        with suppress(Refusal):
            verb(workspace, actor=workspace.owner)

    @rule(n=st.integers(0, 5), seconds=st.sampled_from([30, 900]))
    def extend(self, n, seconds):
        running = Session.objects.filter(state="running").order_by("host__name", "allocation__first_ipu")
        for session in running[n % (running.count() or 1) :][:1]:
            with suppress(Refusal):
                extensions.extend(session, seconds, actor=session.user)

    @rule(
        ipus=st.sampled_from([0, 1, 4, 6, 16, 20]),
        begins_in=st.sampled_from([0, 8, 30]),
        minutes=st.sampled_from([10, 40]),
    )
    def set_time_aside(self, ipus, begins_in, minutes):
        """IPUs for the team, or with none maintenance. If it does not fit, the time that is offered must."""
        if ipus:
            ask = partial(reservations.create, self.team, ipus=ipus, actor=self.world.admin())
        else:
            ask = partial(maintenance.schedule, hosts=["large"], actor=self.world.admin())
        try:
            ask(**period(begins_in=begins_in, minutes=minutes))
        except DoesNotFit as refusal:
            ask(starts_at=refusal.earliest, ends_at=refusal.earliest + timedelta(minutes=minutes))
        except Invalid:
            assert any(host.faulty_ipus or host.state != "ready" for host in Host.objects.all())

    @rule()
    def cancel_a_reservation(self):
        for reservation in Reservation.objects.order_by("starts_at", "ipus")[:1]:
            reservations.cancel(reservation, actor=self.limited_user)

    @invariant()
    def windows_share_no_ipu(self):
        for one, other in combinations(windows_ahead(self.clock.now), 2):
            if one.host == other.host and max(one.start, other.start, self.clock.now) < min(
                one.end, other.end
            ):
                assert one.closes_host == other.closes_host and not one.mask & other.mask

    @invariant()
    def holds_are_exactly_the_partitions_of_placed_sessions(self):
        placed = list(Session.objects.placed().select_related("host", "volume", "allocation"))
        expected = [(s.host_id, s.allocation.first_ipu + n, s.id) for s in placed for n in range(s.ipu_count)]
        assert sorted(IpuHold.objects.values_list("host", "ipu", "session")) == sorted(expected)
        for session in placed:
            assert session.allocation.first_ipu % (session.ipu_count or 1) == 0
            assert session.allocation.first_ipu + session.ipu_count <= session.host.ipus
            assert session.volume.storage_pool == session.host.storage_pool

    @invariant()
    def a_session_has_the_rows_for_its_part_of_life(self):
        for session in Session.objects.select_related("queue_entry", "allocation"):
            assert hasattr(session, "queue_entry") == session.is_waiting
            assert hasattr(session, "allocation") == (session.is_live and not session.is_waiting)
        assert not Session.objects.filter(ended_at__isnull=False, endpoints__isnull=False).exists()

    @invariant()
    def a_sandbox_that_may_be_running_keeps_its_session(self):
        for host in self.world.hosts:
            for seen in host.seen.values():
                if seen.phase is Phase.READY and self.clock.now < seen.deadline + PRESUMED_GONE_AFTER:
                    assert Session.objects.with_sandbox().filter(pk=seen.id, host=host.row).exists()

    @invariant()
    def every_wait_and_every_end_is_explained(self):
        assert not Session.objects.exclude(state__in=["starting", "running"]).filter(message="").exists()
        assert not QueueEntry.objects.filter(position=None).exists()
        assert not Session.objects.filter(ended_at__isnull=False, end_reason="").exists()
        assert not Workspace.objects.filter(filled=True, storage_pool="").exists()

    @invariant()
    def no_quota_is_passed(self):
        for quota, its_sessions, its_workspaces in (
            (USERS_QUOTA, {"user": self.limited_user}, {"owner": self.limited_user}),
            (PROJECTS_QUOTA, {"volume__project": self.team}, {"project": self.team}),
        ):
            counted = Session.objects.filter(**its_sessions)
            assert sum(each.ipu_count for each in counted.active()) <= quota.ipus
            assert sum(each.ipu_count * seconds_granted(each) for each in counted) <= quota.ipu_hours * 3600
            assert Workspace.objects.kept().filter(**its_workspaces).count() <= quota.workspaces


def seconds_granted(session):
    """All of its time limit, or as much as it had had when it was told to stop."""
    if session.state in ("queued", "starting", "running"):
        return session.time_limit_seconds
    if not session.ready_at:
        return 0
    told = session.events.filter(kind="session.stopping").first()
    until = min(filter(None, [told and told.at, session.ended_at, session.granted_until]))
    return (until - session.ready_at).total_seconds()


class TroubledFleet(Fleet):
    """Hosts are late, fall silent, lose sandboxes and are taken out of service."""

    def __init__(self, clock):
        super().__init__(clock)
        self.old_reports = []

    @rule(workspace=Fleet.made, verb=st.sampled_from([sessions.open_files, sessions.switch]))
    def do_without_ipus(self, workspace, verb):
        self.act(workspace, verb)

    @rule(n=any_host, obeys=st.booleans())
    def sync(self, n, obeys):
        host = self.world.hosts[n]
        host.silent = False
        self.old_reports.append((host, host.report()))
        host.sync()
        if obeys:
            host.obey()

    @rule(n=st.integers(0, 50))
    def deliver_an_old_report_again(self, n):
        for host, report in self.old_reports[n % (len(self.old_reports) or 1) :][:1]:
            take_report(host.row, report)

    @rule(n=any_host, faulty=st.booleans())
    def lose_a_sandbox(self, n, faulty):
        host = self.world.hosts[n]
        for order in host.orders.sessions[:1]:
            never_ran = order.id not in host.seen
            host.see(order.id, phase=Phase.GONE, place_again=faulty and never_ran)
            host.facts["faulty_ipus"] = [0] if faulty else []

    @rule(n=any_host)
    def fall_silent(self, n):
        self.world.hosts[n].silent = True

    @rule(n=any_host, verb=st.sampled_from([hosts.cordon, hosts.uncordon, hosts.drain]))
    def administer(self, n, verb):
        verb(self.world.hosts[n].row, actor=None)

    @rule(seconds=st.sampled_from([1, 45, 700]))
    def wait(self, seconds):
        self.world.pass_time(self.clock, seconds=seconds)


class HealthyFleet(Fleet):
    """Nothing happens that the docs name as a reason for a late start."""

    def __init__(self, clock):
        super().__init__(clock)
        self.promised, self.deadlines = {}, {}

    @rule(seconds=st.sampled_from([45, 700, 2000]))
    def wait(self, seconds):
        """Time stops at each deadline and window's end on the way, as hosts and the sweep keep those."""
        until = self.clock.now + timedelta(seconds=seconds)
        while self.clock.now < until:
            deadlines = Session.objects.filter(state="running").values_list("deadline", flat=True)
            stops = [until, *deadlines, *(window.end for window in windows_ahead(self.clock.now))]
            self.world.pass_time(self.clock, seconds=(min(stops) - self.clock.now).total_seconds())
            self.no_promised_start_is_missed()

    @invariant()
    def no_deadline_shrinks_or_lies_in_anothers_window(self):
        self.world.settle()
        for session in Session.objects.filter(state="running"):
            assert session.deadline >= self.deadlines.get(session.id, session.deadline)
            self.deadlines[session.id] = session.deadline
            its_ipus = ((1 << session.ipu_count) - 1) << session.allocation.first_ipu
            for window in windows_ahead(self.clock.now):
                is_anothers = window.project != session.volume.project_id
                if (
                    window.host == session.host.name
                    and is_anothers
                    and (window.closes_host or window.mask & its_ipus)
                ):
                    assert session.deadline <= window.start

    @invariant()
    def no_promised_start_is_missed(self):
        self.world.settle()
        for entry in QueueEntry.objects.filter(rank__isnull=False, latest_start__isnull=False):
            self.promised[entry.session] = min(
                entry.latest_start, self.promised.get(entry.session, entry.latest_start)
            )
        for session, latest_start in list(self.promised.items()):
            current = fresh(session)
            if current.is_waiting:
                assert self.clock.now <= current.latest_start <= latest_start
            else:
                assert (current.ready_at or current.ended_at) <= latest_start
                del self.promised[session]


@pytest.mark.parametrize(
    ("batch", "examples"), [(0, 8), *(pytest.param(n, 30, marks=pytest.mark.full) for n in range(1, 5))]
)
@pytest.mark.parametrize("machine", [TroubledFleet, HealthyFleet])
def test_the_invariants_hold(world, clock, machine, batch, examples):
    run_state_machine_as_test(
        seed(batch)(lambda: machine(clock)), settings=settings(max_examples=examples, stateful_step_count=30)
    )
