"""The agent, the engine or a sandbox dies, and nothing is lost, doubled or left behind."""

import random
import shutil
import subprocess
import time
from contextlib import closing
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.faulty_engine import FaultyEngine
from tests.agent.harness import BUBBLEWRAP, PLAIN, Host, engine, require, running_host
from tests.agent.services import commit
from workspaces.protocol import EndReason, Partition, Phase, SessionOrder, Source, Step

FULL = pytest.mark.full


@pytest.mark.parametrize("mode", ["docker", PLAIN])
def test_sessions_outlive_the_agent(own_host):
    session = own_host.start()
    kernel, before = session.jupyter.kernel(), session.report
    kernel.run("kept = 7")
    own_host.agent.terminate()
    assert own_host.agent.wait() == 0
    own_host.variables["PODBAY_RUNTIME"] = "auto"  # whichever that would pick, the live sandbox decides
    own_host.start_agent()
    after = session.report
    assert (after.phase, after.endpoint, after.deadline) == (Phase.READY, before.endpoint, before.deadline)
    assert kernel.run("print(kept)") == "7"
    session.stop()
    assert not own_host.sandboxes()


@FULL
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_killing_the_agent_at_any_point_of_a_start_or_a_stop_changes_nothing(own_host, tmp_path):
    commit(tmp_path, {"file": "content"})
    chance = random.Random(1)

    def crash(seconds):
        time.sleep(seconds)
        own_host.kill_agent()
        own_host.start_agent(wait=False)

    for delay in (0, 0.05, 0.25, 0.6):
        session = own_host.order(source=Source(kind="folder", location=str(tmp_path)))
        session.until(lambda report: report.step)
        crash(delay)
        session.ready()
        assert own_host.sandboxes() == {session.endpoint.sandbox}
        assert session.jupyter.read("file") == "content" and session.log.count("Cloning into") == 1
        session.change(wanted="stop")
        session.until(lambda report: report.phase is not Phase.READY)
        crash(chance.uniform(0, 0.3))
        assert session.gone().end_reason is None and not own_host.sandboxes()
        own_host.wait_until_ready()


SLOW_IMAGE = """
import os, time
from workspaces.agent.runtimes.process import images
def image_folder(name, log, real=images.image_folder):
    if name == "slow":
        log("[1/2] half-way")
        while not os.path.exists(os.environ["PODBAY_HOST_DIR"] + "/go"):
            time.sleep(0.05)
    return real("pytorch", log)
images.image_folder = image_folder
"""


def test_a_slow_image_shows_its_log_and_holds_up_no_stop_no_neighbour_and_no_clock():
    with closing(Host(PLAIN)) as host:
        host.start_agent(SLOW_IMAGE)
        impatient, patient = host.order(image="slow"), host.order(image="slow", time_limit=60)
        for session in (impatient, patient):
            report = session.until(lambda report, session=session: "half-way" in session.log)
            assert report.step is Step.IMAGE and report.deadline is None
        assert impatient.stop().end_reason is None
        neighbour = host.start()
        (host.folder / "go").touch()
        assert (patient.ready().report.deadline - neighbour.report.ready_at).total_seconds() > 60


def test_an_image_that_never_arrives_meets_a_limit_of_its_own():
    with closing(Host(PLAIN)) as host:
        limit = "from workspaces.agent.sessions import startup; startup.STEP_SECONDS['image'] = 1"
        host.start_agent(SLOW_IMAGE + limit)
        report = host.order(image="slow").gone()
        assert (report.end_reason, report.ready_at) == (EndReason.SETUP_FAILED, None)
        assert "The image step took over" in report.message


def test_a_stop_is_accepted_at_every_step(host, services):
    commit(services.root / "project", {"file": "content"})
    services.publish("alpha")
    stalls = {
        Step.CLONE: {"source": Source(kind="git", location=f"{services.url}/project")},
        Step.PACKAGES: {"pip_packages": ["alpha"], "environment": services.index},
    }
    services.flowing.clear()
    for step in Step:
        services.stalled.clear()
        session = host.order(**stalls.get(step, {}))
        if step in stalls:
            eventually(services.stalled.is_set, f"the {step} step to stall")
        session.until(lambda report, step=step: report.step in list(Step)[list(Step).index(step) :])
        assert session.stop().end_reason is None and not host.sandboxes()


@pytest.mark.parametrize("mode", ["docker", pytest.param(BUBBLEWRAP, marks=FULL), PLAIN])
def test_a_sandbox_that_is_killed_or_removed_by_hand_is_reported_gone(host, mode):
    session = host.start()
    if mode == "docker":
        engine().remove_container(f"podbay-{session.endpoint.sandbox}", force=True)
    else:
        session.jupyter.terminal().run("(setsid sleep 987 &)")
        first = host.first_process(session.endpoint.sandbox)
        survivors = first.children(recursive=True)
        first.kill()
    report = session.gone()
    assert report.end_reason is EndReason.EXITED and "start the workspace again" in report.message
    assert mode == "docker" or not [
        each for each in survivors if each.is_running() and each.status() != "zombie"
    ]


def test_an_order_to_run_or_stop_what_is_not_here_creates_nothing(host):
    for wanted in ("run", "stop"):
        order = SessionOrder(id=uuid4(), wanted=wanted, time_limit_seconds=60)
        host.plane.sessions[order.id] = order
        [report, *_] = eventually(lambda order=order: host.plane.history[order.id], "a report")
        assert report.phase is Phase.GONE and bool(report.end_reason) == (wanted == "run")
    assert not host.sandboxes()


def test_a_session_that_no_order_names_ends_before_its_ipus_or_files_are_used_again(host):
    old = host.start(partition=Partition(first=0, count=4))
    tab = old.jupyter.socket("podbay/tab")  # holds the stop up, until it closes
    del host.plane.sessions[old.id]
    heirs = [
        host.order(partition=Partition(first=2, count=1)),
        host.order(partition=Partition(first=8, count=1), workspace_id=old.workspace_id),
    ]
    old.until(lambda report: report.phase is Phase.STOPPING)
    time.sleep(1)
    assert host.sandboxes() == {old.endpoint.sandbox}
    tab.close()
    assert {heir.ready().endpoint.sandbox for heir in heirs} == host.sandboxes()


@pytest.mark.parametrize("mode", [pytest.param("docker", marks=FULL), PLAIN])
def test_an_agent_that_lost_its_memory_removes_its_own_orphans_and_no_other_hosts(own_host, host):
    orphan, foreign = own_host.start(), host.start()
    own_host.kill_agent()
    shutil.rmtree(own_host.folder / "sessions")
    own_host.start_agent(wait=False)
    orphan.until(lambda report: report.phase is Phase.GONE)
    assert not own_host.sandboxes()
    assert host.sandboxes() == {foreign.endpoint.sandbox} and foreign.jupyter.status()


@pytest.mark.parametrize("mode", ["docker"])
def test_a_container_that_comes_up_after_its_start_was_abandoned_is_removed(host):
    session = host.start()
    container = engine().inspect_container(f"podbay-{session.endpoint.sandbox}")
    session.stop()
    late = {"name": container["Name"][1:], "labels": container["Config"]["Labels"]}
    unlabelled = engine().create_container(container["Image"], "true")
    try:
        engine().create_container(container["Image"], "true", **late)
        eventually(lambda: not host.sandboxes(), "the orphan to go")
        assert engine().inspect_container(unlabelled)
    finally:
        engine().remove_container(unlabelled)


@FULL
def test_engine_errors_mean_unknown_and_lost_answers_double_nothing(folder):
    require("docker")
    with (
        FaultyEngine(folder / "engine") as faulty,
        running_host("docker", DOCKER_HOST=faulty.address) as host,
    ):
        faulty.lose_answer_to = b"/containers/create?name=podbay-"
        session = host.start()
        assert faulty.lose_answer_to is None and host.sandboxes() == {session.endpoint.sandbox}

        faulty.failing = True
        session.until(lambda report: report.phase is Phase.UNKNOWN)
        eventually(lambda: not host.facts.ready and host.facts.notices, "the host to stop taking sessions")
        faulty.failing = False
        session.until(lambda report: report.phase is Phase.READY)

        faulty.failing = True
        session.change(wanted="stop")
        time.sleep(2)
        assert session.report.phase is Phase.UNKNOWN
        faulty.failing = False
        assert session.gone().end_reason is None and not host.sandboxes()


def test_a_second_agent_on_the_same_folder_is_refused(host):
    second = host.call("run(HostConfig())", stderr=subprocess.PIPE, text=True)
    assert "Another agent is running" in second.communicate()[1] and second.returncode == 1
    assert host.agent.poll() is None


def test_a_sandbox_cannot_mislead_or_block_its_agent_through_the_outbox(host, tmp_path):
    session = host.start(idle_limit=600)
    (secret := tmp_path / "secret").write_text('{"out_of_memory_kills": 5}')
    outbox = host.folder / "sandboxes" / session.endpoint.sandbox / "run/outbox"
    terminal = session.jupyter.terminal()
    terminal.run(
        f"cd {outbox}; mv ../outbox ../moved; mkdir ../outbox; cd ../outbox; ln -s {secret} usage.json"
    )
    terminal.run("mkfifo server.json exit.json; chmod 500 .")
    time.sleep(1.5)
    assert session.report.phase is Phase.READY and session.report.usage.out_of_memory_kills == 0
    assert session.stop().end_reason is None
