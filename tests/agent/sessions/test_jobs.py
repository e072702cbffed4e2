"""Sessions that run a job's command."""

import os
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN
from workspaces.protocol import MAX_LOG, Command, EndReason, Phase

ALL = ["docker", BUBBLEWRAP, PLAIN]


def order(host, script, *, folder="", **spec):
    command = Command(
        command=["bash", "-c"], args=[script], working_dir=folder, environment={"A": "b"}, fresh=True
    )
    return host.order(command=command, **spec)


def output(session):
    return session.log[session.report.output_offset :]


@pytest.mark.parametrize("mode", ALL)
def test_a_command_runs_with_its_ipus_and_each_attempt_starts_afresh_but_for_its_outputs(host):
    script = (
        "ls ~ | grep -c left; touch ~/left; echo x >> $PODBAY_OUTPUTS/runs; sleep 99 & "
        "echo $A $TOKEN ${PWD##*/} $NUM_AVAILABLE_IPU >&2; printf end; exit 3"
    )
    spec = {"workspace_id": uuid4(), "secrets": {"TOKEN": "hunter2-hunter2"}}
    for _ in range(2):
        session = order(host, script, folder="new folder", **spec)
        report = session.ready().gone()
        assert (report.exit_code, report.end_reason, report.outputs) == (3, EndReason.EXITED, ["runs"])
        assert output(session) == "0\nb *** new folder 1\nend\n"
    assert (session.files.parent / "outputs/runs").read_text() == "x\nx\n" and not host.sandboxes()


def test_a_log_is_live_and_past_its_limit_keeps_its_end(host):
    session = order(
        host, "echo first; while [ ! -e go ]; do sleep 0.1; done; seq 1000000; echo the error"
    ).ready()
    eventually(lambda: output(session) == "first\n", "the first line")
    (session.files / "go").touch()
    assert session.gone().exit_code == 0
    assert len(session.log) < MAX_LOG and session.log.endswith("999999\n1000000\nthe error\n")
    assert "has reached its limit" in session.log and "bytes are left out here" in session.log


def test_a_command_that_cannot_start_or_does_not_end_says_so(host):
    absent = host.order(command=Command(command=["no-such-program"])).ready()
    assert absent.gone().exit_code == 127 and "no-such-program cannot be run" in output(absent)
    nowhere = order(host, "true", folder="/proc/nowhere").ready()
    assert nowhere.gone().exit_code == 127 and "workingDir" in output(nowhere)
    slow = order(host, "trap 'echo saved; exit 0' TERM; sleep 99 & wait", time_limit=3).ready()
    report = slow.gone()
    assert (report.end_reason, report.exit_code, output(slow)) == (EndReason.TIME_LIMIT, None, "saved\n")


@pytest.mark.full
def test_the_logs_end_is_kept_when_a_command_has_to_be_killed(host):
    session = order(host, "trap '' TERM; seq 1000000; echo the end; touch printed; sleep 99").ready()
    eventually((session.files / "printed").exists, "its output")
    session.stop()
    assert session.log.endswith("the end\n")


@pytest.mark.parametrize("mode", ["docker"])
def test_a_command_that_takes_too_much_memory_is_told_so(host):
    report = order(host, "python -c 'bytes(2**29).upper()'; exit $?", memory_bytes=2**28).ready().gone()
    assert (report.end_reason, report.exit_code) == (EndReason.OUT_OF_MEMORY, 137)


@pytest.mark.parametrize("mode", [PLAIN, pytest.param("docker", marks=pytest.mark.full)])
def test_a_command_runs_once_whenever_the_agent_dies_and_however_often_it_is_ordered(own_host):
    host = own_host
    script = "echo x >> $PODBAY_OUTPUTS/runs; while [ ! -e go ]; do sleep 0.1; done; echo done"
    session = order(host, script)
    runs = session.files.parent / "outputs/runs"

    # It is ordered to start again and again, and the agent even loses its records.
    session.until(lambda report: report.phase is Phase.READY)
    host.kill_agent()
    for record in (host.folder / "sessions").iterdir():
        os.remove(record)
    session.history.clear()
    del host.plane.logs[session.id]
    host.start_agent()
    session.until(lambda report: report.phase is Phase.READY)
    assert not runs.exists()

    session.ready()
    eventually(runs.exists, "the command")
    host.kill_agent()
    host.start_agent()
    host.kill_agent()
    (session.files / "go").touch()
    eventually(lambda: list(host.folder.glob("sandboxes/*/run/outbox/exit.json")), "its end, with no agent")
    host.start_agent()
    assert (session.gone().exit_code, output(session), runs.read_text()) == (0, "done\n", "x\n")
