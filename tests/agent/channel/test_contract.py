"""What every `SandboxChannel` must do, with the toolkit of a real sandbox at its other end."""

import json
import runpy
import time

import pytest

from tests.agent.control_plane import eventually
from workspaces.paths import bundled
from workspaces.protocol import Usage
from workspaces.protocol import sandbox as messages
from workspaces.protocol.sandbox import (
    GitSettings,
    JobResult,
    SandboxExit,
    ServerStatus,
    SessionAssignment,
    SessionStatus,
    SetupProgress,
    StagedSource,
)

ASSIGNMENT = SessionAssignment(
    id="a-session",
    workload="notebook",
    interface="lab",
    job=None,
    source=StagedSource(),
    source_problem="",
    requirements_file="",
    pip_packages=["alpha"],
    environment_epoch=0,
    ipu_count=4,
    memory_limit_bytes=2**29,
    process_limit=None,
    folders=[],
    environment={"GREETING": "实验 'a' $b"},
)
ECHO = """
control.log("waiting")
session = control.wait_for_session()
while not (status := control.status()):
    time.sleep(0.02)
attached = (control.path("control") / "source").read_text()
control.log(json.dumps([control.sandbox()["token"], session, status, attached]))
"""
REPORT = """
control.publish("setup", {"filled": True, "done": True})
control.publish("server", {"port": 8888, "last_active": 5})
control.publish("result", {"exit_code": 7})
(control.path("tmp") / "scratch").write_bytes(os.urandom(2**20))
control.log("first"); control.log("实验")
with (control.outbox() / "log").open("a") as log:
    log.write("half a li")
while not control.status():
    time.sleep(0.02)
sys.exit(3)
"""


def test_the_spec_the_work_the_status_and_attachments_arrive(parts):
    sandbox, channel = parts.launch(ECHO), parts.channel
    parts.wait_for_log(sandbox, "waiting")
    for content in ("from an agent that was killed", "attached"):
        with channel.attachment(sandbox.id, "source") as path:
            assert not path.exists()
            path.write_text(content)
            path.chmod(0o644)
    channel.assign(sandbox.id, ASSIGNMENT, GitSettings(toolkit=parts.runtime.paths(sandbox).toolkit))
    channel.send_status(sandbox.id, status := SessionStatus(warnings=["careful"], run=True))
    parts.wait_for_exit(sandbox)
    received = json.loads(parts.log(sandbox).removeprefix("waiting\n"))
    assert received == ["a-token", ASSIGNMENT.model_dump(), status.model_dump(), "attached"]


def test_what_a_sandbox_reports_outlasts_it_and_the_agent_until_it_is_removed(parts):
    sandbox = parts.launch(REPORT)
    eventually(lambda: parts.channel.read_usage(sandbox.id).memory_bytes, "a measurement")
    parts.channel.send_status(sandbox.id, SessionStatus())
    parts.wait_for_exit(sandbox)
    parts.runtime.stop(sandbox.id, 0)
    parts.reconnect()

    channel = parts.channel
    assert channel.read_setup(sandbox.id) == SetupProgress(filled=True, done=True)
    assert channel.read_server(sandbox.id) == ServerStatus(port=8888, last_active=5)
    assert channel.read_job_result(sandbox.id) == JobResult(exit_code=7)
    assert channel.read_exit(sandbox.id) == SandboxExit(code=3)
    assert channel.read_log(sandbox.id, len("first\n")).decode() == "实验\n"
    assert channel.measure_scratch(sandbox.id).bytes >= 2**20
    assert channel.sandbox_ids() == {sandbox.id}

    for _ in range(2):
        channel.remove(sandbox.id)
    assert channel.sandbox_ids() == set() and channel.read_log(sandbox.id, 0) == b""
    assert channel.read_usage(sandbox.id) == Usage()


def test_a_malformed_message_reads_as_its_defaults(parts):
    sandbox = parts.launch(
        "control.publish('server', {'port': 99999}); control.publish('setup', ['done'])\n"
        "(control.outbox() / 'result.json').write_bytes(b'\\xff{'); control.log('written')"
    )
    parts.wait_for_log(sandbox, "written")
    assert parts.channel.read_server(sandbox.id) == ServerStatus()
    assert parts.channel.read_setup(sandbox.id) == SetupProgress()
    assert parts.channel.read_job_result(sandbox.id) == JobResult()


def test_a_sandbox_ends_itself_at_the_deadline(parts):
    sandbox = parts.launch("control.log('up'); time.sleep(300)")
    parts.wait_for_log(sandbox, "up")
    assert parts.runtime.observe(sandbox.id).is_running
    parts.channel.send_deadline(sandbox.id, time.time() - 60)
    assert not parts.wait_for_exit(sandbox).is_running


def test_a_spec_of_another_version_runs_nothing_and_says_why(parts):
    sandbox = parts.launch("control.log('ran')", version=messages.SPEC_VERSION + 1)
    assert "one release of Podbay" in parts.wait_for_exit(sandbox).output
    assert parts.log(sandbox) == ""


def test_a_sandbox_has_a_certificate_of_its_own_only_if_asked(parts):
    certificates = []
    for tls in (False, True, True):
        parts.create(sandbox := parts.sandbox(), "pass", tls=tls)
        certificates.append(parts.channel.certificate(sandbox.id))
    plain, first, second = certificates
    assert plain == "" and first.startswith("-----BEGIN CERTIFICATE-----") and first != second


@pytest.mark.parametrize(
    "name",
    ["SandboxSpec", "StagedSource", "JobCommand", "SessionAssignment", "CheckAssignment", "SessionStatus"],
)
def test_the_toolkit_declares_the_fields_that_the_agent_sends(name):
    toolkit = runpy.run_path(bundled("images/toolkit/podbay_toolkit/messages.py"))
    assert toolkit[name].__annotations__.keys() == getattr(messages, name).model_fields.keys()
