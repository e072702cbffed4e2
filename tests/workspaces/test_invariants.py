"""Whatever people, hosts and the clock do, in whatever order, the invariants hold."""

from contextlib import suppress

import pytest
from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.support.world import World
from workspaces.errors import Refusal
from workspaces.fleet import hosts
from workspaces.fleet.reports import take_report
from workspaces.models import IpuHold, Session, Workspace
from workspaces.policy import PRESUMED_GONE_AFTER
from workspaces.protocol import Phase
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions
from workspaces.storage import trash

machine_types = st.sampled_from(["CPU", "IPUx1", "IPUx4", "IPUx16"])
any_host = st.integers(0, 2)


class Fleet(RuleBasedStateMachine):
    made = Bundle("workspaces")

    def __init__(self, clock):
        super().__init__()
        self.clock, self.world, self.old_reports = clock, World(), []
        self.savepoint = transaction.savepoint()
        self.world.host("large")
        self.world.host("small", ipus=4)
        self.world.host("sharing", ipus=4, storage_pool="large")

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
        self.create("a", "IPUx4", 600)
        return self.create("b", "IPUx16", 600)

    @rule(
        target=made,
        user=st.sampled_from("abc"),
        machine=machine_types,
        seconds=st.sampled_from([60, 600, 3600]),
    )
    def create(self, user, machine, seconds):
        return self.world.workspace(self.world.user(user), machine_type=machine, time_limit_seconds=seconds)

    @rule(
        workspace=made,
        verb=st.sampled_from(
            [sessions.start, sessions.stop, sessions.open_files, sessions.switch, trash.delete]
        ),
    )
    def act(self, workspace, verb):
        with suppress(Refusal):
            verb(workspace, actor=workspace.owner)

    @rule(workspace=made, seconds=st.sampled_from([30, 900]))
    def extend(self, workspace, seconds):
        for session in workspace.sessions.filter(state="running"):
            with suppress(Refusal):
                extensions.extend(session, seconds, actor=workspace.owner)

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

    @invariant()
    def holds_are_exactly_the_partitions_of_placed_sessions(self):
        placed = list(Session.objects.placed().select_related("host", "workspace"))
        expected = [(s.host_id, s.first_ipu + n, s.id) for s in placed for n in range(s.ipu_count)]
        assert sorted(IpuHold.objects.values_list("host", "ipu", "session")) == sorted(expected)
        for session in placed:
            assert session.first_ipu % (session.ipu_count or 1) == 0
            assert session.first_ipu + session.ipu_count <= session.host.ipus
            assert session.workspace.storage_pool == session.host.storage_pool

    @invariant()
    def a_sandbox_that_may_be_running_keeps_its_session(self):
        for host in self.world.hosts:
            for seen in host.seen.values():
                if seen.phase is Phase.READY and self.clock.now < seen.deadline + PRESUMED_GONE_AFTER:
                    assert Session.objects.with_sandbox().filter(pk=seen.id, host=host.row).exists()

    @invariant()
    def every_wait_and_every_end_is_explained(self):
        assert not Session.objects.exclude(state__in=["starting", "running"]).filter(message="").exists()
        assert not Session.objects.filter(state="queued", queue_position=None).exists()
        assert not Session.objects.filter(ended_at__isnull=False, end_reason="").exists()
        assert not Workspace.objects.filter(filled=True, storage_pool="").exists()


@pytest.mark.full
def test_the_invariants_hold(world, clock):
    run_state_machine_as_test(
        lambda: Fleet(clock), settings=settings(max_examples=150, stateful_step_count=30)
    )
