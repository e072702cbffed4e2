"""Taking in the reports of hosts that send them late, twice or wrongly."""

import uuid

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from tests.support.world import fresh, outcome
from workspaces import protocol
from workspaces.fleet.reports import take_report
from workspaces.models import IpuHold
from workspaces.protocol import EndReason, Phase
from workspaces.sessions import actions as sessions


def test_ipus_come_free_only_when_the_sandbox_is_seen_to_be_gone(world, host, running):
    sessions.stop(running.workspace, actor=running.user)
    for phase in (Phase.READY, Phase.STOPPING, Phase.UNKNOWN):
        host.see(running.id, phase=phase)
        assert [order.wanted for order in host.sync().sessions] == ["stop"]
        assert IpuHold.objects.count() == 4
    world.settle()
    assert outcome(running) == ("stopped", "user")
    assert not IpuHold.objects.exists()
    kinds = running.events.order_by("id").values_list("kind", flat=True)
    assert [kind.removeprefix("session.") for kind in kinds] == [
        "queued",
        "placed",
        "starting",
        "running",
        "stopping",
        "stopped",
    ]


def test_a_spec_is_sent_until_the_host_has_begun_and_again_if_it_forgets(world, host):
    session = world.session()
    host.see(session.id)  # held back, behind a session that is on its way out
    assert host.sync().sessions[0].spec
    host.see(session.id, step=protocol.Step.IMAGE)
    assert [(order.wanted, order.spec) for order in host.sync().sessions] == [("start", None)]
    host.seen.clear()
    assert host.sync().sessions[0].spec


def test_a_change_of_the_workspace_alone_is_taken_in(host, running):
    host.see(running.id, usage=protocol.Usage(disk_bytes=123), warnings=["Look."])
    host.sync()
    assert (fresh(running.workspace).disk_bytes, fresh(running.workspace).warnings) == (123, ["Look."])


def test_a_report_that_cannot_be_taken_in_does_not_stop_the_others(world, host, running, monkeypatch):
    other = world.session()
    host.sync()
    host.obey()
    host.see(running.id, log=protocol.LogChunk(offset=0, text="x"))
    monkeypatch.setattr("workspaces.sessions.logs.set_each", lambda *arguments: 1 / 0)
    host.sync()
    assert fresh(other).state == "running"


def test_repeated_and_late_reports_change_nothing(world, host):
    session = world.session()
    host.sync()
    host.see(session.id, step="clone", log=protocol.LogChunk(offset=0, text="one\0"))
    early = host.report()
    host.sync()
    host.see(session.id, step="jupyter", log=protocol.LogChunk(offset=0, text="one\0two"))
    world.settle()
    ready = host.report()
    take_report(host.row, early)
    assert (fresh(session).state, fresh(session).step, session.log_text()) == (
        "running",
        "jupyter",
        "one\ufffdtwo",
    )
    assert session.log_text(5) == "wo"

    sessions.stop(session.workspace, actor=session.user)
    world.settle()
    take_report(host.row, ready)
    assert outcome(session) == ("stopped", "user")


def test_a_host_is_not_believed_about_anothers_session(world, running):
    liar = world.host("liar")
    liar.see(running.id, phase=Phase.GONE)
    liar.sync()
    assert fresh(running).state == "running"


def test_the_database_itself_refuses_a_second_holder_or_sandbox(world, running):
    with pytest.raises(IntegrityError), transaction.atomic():
        IpuHold.objects.create(host=running.host, ipu=running.allocation.first_ipu, session=world.session())
    with pytest.raises(IntegrityError), transaction.atomic():
        second = fresh(running)
        second.id, second.sandbox, second.kind = uuid.uuid4(), None, "files"
        second.save(force_insert=True)


@pytest.mark.parametrize("phases", [[Phase.GONE], [Phase.STOPPING, Phase.GONE]])
def test_a_session_given_back_for_a_faulty_ipu_gets_other_ipus(world, host, phases):
    session = world.session()
    host.sync()
    host.facts["faulty_ipus"] = [1]
    ending = {"place_again": True, "end_reason": EndReason.SETUP_FAILED, "message": "IPU 1 does not answer."}
    for phase in phases:
        host.see(session.id, phase=phase, **ending)
        host.sync()
    world.settle()
    assert (fresh(session).state, fresh(session).allocation.first_ipu) == ("running", 4)
    assert host.row.events.filter(kind="host.ipus_withdrawn").count() == 1


def test_the_logs_sizes_and_samples_of_many_sessions_take_as_many_queries_as_those_of_two(world, host, clock):
    started = [world.session(machine_type="IPUx1") for _ in range(6)]
    world.settle()

    counts = []
    for busy in (started[:2], started[2:]):
        for n, session in enumerate(busy, 1):
            usage = protocol.Usage(disk_bytes=n, memory_bytes=1)
            host.see(session.id, log=protocol.LogChunk(offset=0, text="x" * n), usage=usage)
        with CaptureQueriesContext(connection) as queries:
            host.sync()
        counts.append(len(queries))
        for n, session in enumerate(map(fresh, busy), 1):
            assert (session.log_text(), session.log_length) == ("x" * n, n)
            assert (session.volume.disk_bytes, session.samples.count()) == (n, 1)
    assert counts[0] == counts[1]
