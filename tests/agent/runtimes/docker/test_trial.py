"""Engines and file systems that differ from ours: each works, or is found out before the first session."""

import os
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests.agent.harness import PLAIN, Host, engine, require, running_host
from tests.agent.runtimes.docker import other_engines
from tests.support.needs import need
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.images.dockerfiles import debian_image
from workspaces.agent.main import diagnose
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.images import DockerImageStore
from workspaces.agent.runtimes.selection import choose_runtime


@pytest.fixture
def stand_in(folder, monkeypatch):
    """Makes this process, and the agents that it starts, use a stand-in for the engine."""
    require("docker")
    debian_image(engine(), HostConfig().debian_mirror, print)
    with ExitStack() as stack:
        yield lambda kind: monkeypatch.setenv(
            "DOCKER_HOST", stack.enter_context(other_engines.standing_in(kind, folder / "engine"))
        )


def complaints(folder):
    findings = diagnose(HostConfig(host_dir=folder / "data/host"))
    assert not (folder / "data").exists()
    assert "Sessions run in Docker" not in str(findings)
    return " ".join(str(each) for each in findings if each.level != "ok")


def test_this_engine_passes_and_is_not_tried_again_at_the_next_start(stand_in, folder):
    containers = []

    class Counting(other_engines.Ordinary):
        container = staticmethod(containers.append)

    stand_in(Counting)
    config = HostConfig(host_dir=folder / "host")
    assert choose_runtime(config, print)[0].runtime.traits.isolation == "docker"
    tried = len(containers)
    assert choose_runtime(config, print)[0].runtime.traits.isolation == "docker"
    assert len(containers) == tried > 0
    assert not list(config.host_dir.rglob(".trial-*"))


@pytest.mark.parametrize(
    ("kind", "cause", "remedy"),
    [
        (other_engines.Snap, "operation not permitted", "install the docker.io package"),
        (other_engines.SquashedHome, "permission denied", "put them on a local disk"),
    ],
)
def test_an_engine_that_can_start_no_session_is_passed_over(stand_in, folder, kind, cause, remedy):
    stand_in(kind)
    runtime = choose_runtime(HostConfig(host_dir=folder / "host"), print)[0].runtime
    assert runtime.traits.isolation != "docker"
    for said in (runtime.maintain(None, [])[0], complaints(folder)):
        assert "Docker is not used" in said and cause in said and remedy in said
    with pytest.raises(HostError, match=f"{cause}.*{remedy}"):
        choose_runtime(HostConfig(host_dir=folder / "host", runtime="docker"), print)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (other_engines.Podman, "lets sandboxes reach each other"),
        pytest.param(
            other_engines.NoMemoryController, "not limit a sandbox's memory", marks=pytest.mark.full
        ),
    ],
)
def test_the_doctor_finds_what_an_engine_ignores(stand_in, folder, kind, words):
    stand_in(kind)
    assert words in complaints(folder)


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "isolation"), [(other_engines.SELinux, "docker"), (other_engines.Podman, "docker-unfenced")]
)
def test_sessions_run_and_the_host_claims_only_the_isolation_that_it_has(stand_in, kind, isolation):
    DockerImageStore(HostConfig(), Engine()).build("pytorch", print)
    stand_in(kind)
    with running_host("docker") as host:
        session = host.start()
        session.jupyter.write("saved.txt", "kept")
        assert (session.files / "saved.txt").read_text() == "kept"
        assert (host.facts.isolation, bool(host.facts.notices)) == (isolation, isolation != "docker")


def test_an_agent_whose_root_is_squashed_says_so_at_its_start():
    """A root that may not change a file's owner stands in for one on NFS."""
    need("root", os.geteuid() == 0, "run the tests as root")
    with closing(Host(PLAIN)) as host:
        host.python = ["setpriv", "--bounding-set=-chown", *host.python]
        agent = host.call("run(HostConfig())", stderr=subprocess.PIPE, text=True)
        assert "Export it with no_root_squash" in agent.communicate(timeout=120)[1]
        assert host.plane.report is None
