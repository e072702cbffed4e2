"""What every `Runtime` must do."""

from dataclasses import replace

import pytest

from tests.agent.control_plane import eventually
from tests.agent.runtime_parts import HOME, new_volume
from workspaces.agent.errors import HostError
from workspaces.agent.runtimes.base import SandboxState
from workspaces.agent.sessions.sandboxes import new_sandbox_id
from workspaces.protocol.sandbox import SessionStatus

SAVES_WHEN_STOPPED = """
signal.signal(signal.SIGTERM, lambda *_: (control.log("saved"), sys.exit()))
control.log("up")
time.sleep(300)
"""


def test_a_sandbox_starts_once_outlives_its_agent_and_is_warned_of_its_stop(parts):
    sandbox = parts.launch(SAVES_WHEN_STOPPED)
    parts.start(sandbox)
    parts.wait_for_log(sandbox, "up")

    parts.reconnect()
    parts.start(sandbox)
    assert parts.runtime.observe(sandbox.id).is_running
    eventually(
        lambda: bool(parts.runtime.observe(sandbox.id).port) == parts.runtime.traits.maps_ports, "its port"
    )
    assert parts.runtime.sandbox_ids(parts.identity) == {sandbox.id}
    for other in ({"host": "another"}, {"installation": "another"}):
        assert parts.runtime.sandbox_ids(parts.identity.model_copy(update=other)) == set()

    for _ in range(2):
        parts.runtime.stop(sandbox.id, 30)
        assert parts.runtime.observe(sandbox.id).state is SandboxState.ABSENT
    assert parts.runtime.sandbox_ids(parts.identity) == set()
    assert parts.log(sandbox) == "up\nsaved\n"


def test_a_sandbox_that_has_exited_shows_its_output_and_is_not_revived(parts):
    sandbox = parts.launch("control.log('ran'); sys.exit('last words')")
    observation = parts.wait_for_exit(sandbox)
    assert observation.state is SandboxState.EXITED and not observation.out_of_memory
    assert "last words" in observation.output

    parts.start(sandbox)
    assert parts.runtime.observe(sandbox.id).state is SandboxState.EXITED
    assert parts.log(sandbox) == "ran\n"


def test_a_sandbox_that_ignores_its_stop_is_killed(parts):
    sandbox = parts.launch(
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); control.log('up'); time.sleep(300)"
    )
    parts.wait_for_log(sandbox, "up")
    parts.runtime.stop(sandbox.id, 0)
    assert parts.runtime.observe(sandbox.id).state is SandboxState.ABSENT
    assert parts.runtime.sandbox_ids(parts.identity) == set()


def test_a_sandbox_that_never_was_is_absent_and_can_be_stopped(parts):
    sandbox_id = new_sandbox_id()
    parts.runtime.stop(sandbox_id, 30)
    assert parts.runtime.observe(sandbox_id).state is SandboxState.ABSENT


def test_a_running_sandbox_is_given_volumes_or_the_runtime_says_that_it_cannot(parts):
    sandbox_id, workspace = new_sandbox_id(), parts.session_volumes(new_volume())
    if parts.cluster:  # a pod's volumes are fixed when it is made
        assert not parts.runtime.traits.can_claim
        with pytest.raises(HostError):
            parts.runtime.placeholder_volumes(sandbox_id)
        return
    placeholder = parts.runtime.placeholder_volumes(sandbox_id)
    sandbox = parts.sandbox(id=sandbox_id, volumes=placeholder)
    parts.create(
        sandbox,
        "control.log('up')\n"
        "while not control.status(): time.sleep(0.02)\n"
        "(control.path('notebooks') / 'claimed').touch()",
    )
    parts.volumes.prepare(placeholder, HOME, can_mount=True)
    parts.start(sandbox)
    parts.wait_for_log(sandbox, "up")
    if not parts.runtime.traits.can_claim:
        with pytest.raises(HostError):
            parts.runtime.claim(replace(sandbox, volumes=workspace))
        return
    parts.runtime.claim(replace(sandbox, volumes=workspace))
    parts.channel.send_status(sandbox_id, SessionStatus())
    parts.wait_for_exit(sandbox)
    assert parts.run("control.log(*os.listdir(control.path('notebooks')))", volumes=workspace) == "claimed\n"
