"""The warm pool: speed may not cost safety."""

import io
import json
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest

from tests.agent import crashing
from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, Host, engine
from tests.agent.services import commit
from workspaces.agent.runtimes.docker import mount_helper
from workspaces.protocol import Partition, Source

FULL = pytest.mark.full
FACTS = """
import json, os, resource, subprocess
mounts = {}
for line in open("/proc/self/mountinfo"):  # a later mount covers an earlier one
    _, _, _, source, target, options, *_ = line.split()
    mounts[target] = [source, options]
limits = {}
for name in ("memory.max", "memory.swap.max", "cpu.max", "pids.max", "memory/memory.limit_in_bytes",
             "memory/memory.memsw.limit_in_bytes", "cpu/cpu.cfs_quota_us", "pids/pids.max"):
    if os.path.exists("/sys/fs/cgroup/" + name):
        limits[name] = open("/sys/fs/cgroup/" + name).read()
print(json.dumps({
    "mounts": {target: mount for target, mount in mounts.items() if not target.startswith(("/etc", "/sys"))},
    "cgroup": limits, "rlimits": open("/proc/self/limits").read(), "cwd": os.getcwd(),
    "variables": {name: value for name, value in os.environ.items() if name != "JPY_PARENT_PID"},
    "identity": [line for line in open("/proc/self/status") if line[:3] in ("Uid", "Gid", "Cap", "NoN")],
    "ipus": subprocess.check_output(["gc-info", "-l"], text=True), "files": sorted(os.listdir()),
}))
"""


@contextmanager
def warm_host(mode, *, before_it_runs="pass", **settings):
    host = Host(mode, PODBAY_HOST_WARM_SANDBOXES="1", **settings)
    try:
        host.start_agent(before_it_runs)
        yield host
    finally:
        host.close()


def warm_sandbox(host):
    [sandbox] = eventually(lambda: host.plane.report and host.facts.warm_sandboxes, lambda: host.log)
    return sandbox


def mounts_on_the_host(host):
    return [line for line in Path("/proc/self/mountinfo").read_text().splitlines() if str(host.root) in line]


@pytest.mark.parametrize(
    "mode",
    ["docker", "docker-user", *(pytest.param(f"bubblewrap-{who}", marks=FULL) for who in ("root", "user"))],
)
def test_a_claimed_sandbox_equals_a_cold_one_and_serves_one_session(mode):
    spec = {
        "partition": Partition(first=4, count=4),
        "cores": 1,
        "memory_bytes": 3 * 2**30,
        "environment": {"SECRET": "mine"},
    }

    def facts(session):
        assert session.jupyter.status()["memory_limit_bytes"] == 3 * 2**30
        return json.loads(session.jupyter.run(FACTS).replace(session.endpoint.sandbox, "SANDBOX"))

    with warm_host(mode) as host:
        waiting = warm_sandbox(host)
        claimed = host.start(**spec, source=Source(kind="template", location="using-ipus"))
        assert claimed.endpoint.sandbox == waiting and not mounts_on_the_host(host)
        claimed.jupyter.write("mine.txt", "mine")
        assert claimed.jupyter.save_notebook("mine.ipynb")
        claimed.jupyter.terminal().run("touch /trace /tmp/trace /dev/shm/trace ~/trace")
        in_claimed = facts(claimed)
        assert (claimed.files / "mine.txt").exists() and (claimed.home / "trace").exists()
        claimed.stop()
        assert waiting not in host.sandboxes()

        refill = eventually(lambda: set(host.facts.warm_sandboxes) - {waiting}, "a refill")
        stranger = host.start()
        assert {stranger.endpoint.sandbox} == refill
        cold = host.start(**spec, workspace_id=claimed.workspace_id)  # refilling yields to starts
        assert "Starting a sandbox" in cold.log and facts(cold) == in_claimed
        assert cold.jupyter.trusts("mine.ipynb")
        assert stranger.endpoint.token != claimed.endpoint.token
        assert [each["name"] for each in stranger.jupyter.read("")] == ["@home", "@storage"]
        assert "trace" not in stranger.jupyter.terminal().run("ls / /tmp /dev/shm ~")


@FULL
@pytest.mark.parametrize("mode", ["docker-user"])
def test_a_mount_helper_ends_with_its_claim_or_its_agent_and_its_loss_costs_only_time(mode):
    def helpers(sandbox):
        return engine().containers(all=True, filters={"label": f"{mount_helper.LABEL}=podbay-{sandbox}"})

    with warm_host(mode) as host:
        first = warm_sandbox(host)
        session = host.start()
        assert session.endpoint.sandbox == first
        assert "root" not in session.jupyter.terminal().run("ps -e -o user")
        eventually(lambda: not helpers(first), "the helper's removal")

        [second] = eventually(lambda: set(host.facts.warm_sandboxes) - {first}, "a refill")
        [helper] = helpers(second)
        engine().kill(helper["Id"])
        session = host.start()
        session.jupyter.write("mine.txt", "mine")
        assert session.endpoint.sandbox != second and (session.files / "mine.txt").exists()

        [third] = eventually(lambda: set(host.facts.warm_sandboxes) - {second}, "a refill")
        host.kill_agent()
        eventually(lambda: not helpers(third), "the helper to go with its agent")


POINTS = [
    ("before", "sessions.sandboxes:assign_session"),
    ("after", "volumes.folders:WorkspaceFolder.create"),
    ("after", "runtimes.claims:Mounter.mount_volumes"),
    ("after", "channel.files:FileChannel.assign"),
    ("before", "sessions.startup:Startup._become_ready"),
    ("before", "sessions.session:Session._stop"),
    ("after", "runtimes.docker.runtime:DockerRuntime.stop"),
]


CRASHING = "from tests.agent import crashing; crashing.obey()"


@FULL
@pytest.mark.parametrize("mode", ["docker"])
def test_killing_the_agent_at_each_point_of_a_claim_and_a_release_loses_nothing(mode, tmp_path):
    commit(tmp_path, {"file": "content"})
    spec = {"source": Source(kind="folder", location=str(tmp_path)), "workspace_id": uuid4()}
    used = set()
    with warm_host(mode, before_it_runs=CRASHING) as host:

        def crash_and_restart():
            assert host.agent.wait(90) == -signal.SIGKILL and not mounts_on_the_host(host)
            host.start_agent(CRASHING)

        for number, (when, point) in enumerate(POINTS):
            in_release = point.endswith("stop")
            waiting = warm_sandbox(host)
            eventually(lambda: len(os.listdir(host.folder / "sandboxes")) == 1, "the last one's removal")
            crashing.arm(host, when, point)
            session = host.order(**spec)
            if not in_release:
                crash_and_restart()
            sandbox = session.ready().endpoint.sandbox
            assert sandbox not in used and (sandbox == waiting or waiting not in host.sandboxes())
            used |= {sandbox, waiting}
            session.jupyter.write(f"note-{number}", point)
            session.change(wanted="stop")
            if in_release:
                crash_and_restart()
            session.gone()
            assert not used & host.sandboxes() and (session.files / "file").read_text() == "content"
        assert [(session.files / f"note-{n}").read_text() for n in range(len(POINTS))] == [
            p for _, p in POINTS
        ]


@FULL
@pytest.mark.parametrize("mode", ["docker"])
def test_a_rebuilt_image_retires_its_pool(mode):
    """The agent is given a tag of the test's own, as the real one is shared."""
    tag = f"podbay-test/{uuid4().hex}:1"
    own_tag = f"""
from dataclasses import replace
from workspaces.agent.runtimes.docker import images
def own_image(api, *rest, real=images._own_image):
    image = real(api, *rest)
    if not api.images({tag!r}):
        api.tag(image.reference, *{tag!r}.split(":"))
    return replace(image, reference={tag!r}, digest=api.inspect_image({tag!r})["Id"])
images._own_image = own_image
"""
    try:
        with warm_host(mode, before_it_runs=own_tag) as host:
            old = warm_sandbox(host)
            first_id = engine().inspect_image(tag)["Id"]
            [*_, last] = engine().build(
                fileobj=io.BytesIO(f"FROM {first_id}\nLABEL rebuilt=yes".encode()), tag=tag, rm=True
            )
            rebuilt = engine().inspect_image(tag)["Id"]
            assert rebuilt != first_id, last
            session = host.start()
            assert engine().inspect_container(f"podbay-{session.endpoint.sandbox}")["Image"] == rebuilt
            eventually(lambda: old not in host.sandboxes(), "the old sandbox to go")
            assert engine().inspect_container(f"podbay-{warm_sandbox(host)}")["Image"] == rebuilt
    finally:
        if engine().images(tag):
            engine().remove_image(tag)


@FULL
@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_a_warm_sandbox_that_has_died_costs_a_start_only_time(mode):
    with warm_host(mode) as host:
        dead = warm_sandbox(host)
        host.first_process(dead).kill()
        session = host.start()
        assert session.endpoint.sandbox != dead and session.jupyter.run("print(1)") == "1"


@FULL
@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_an_agent_that_cannot_mount_starts_cold(mode):
    no_such_call = "from workspaces.agent.runtimes import live_mount; live_mount.__file__ = '/absent'"
    with warm_host(mode, before_it_runs=no_such_call) as host:
        eventually(lambda: "no warm pool" in host.log and not host.sandboxes(), "the pool to be given up")
        assert host.start().jupyter.status() and host.facts.warm_sandboxes == []


@FULL
@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_an_unused_sandbox_lives_only_while_its_agent_does(mode):
    short = (
        "import workspaces.agent.sessions.warm_pool as pool; pool.LEASE_SECONDS, pool.RENEW_SECONDS = 6, 0.3"
    )
    with warm_host(mode, before_it_runs=short) as host:
        waiting = warm_sandbox(host)
        time.sleep(14)
        assert host.sandboxes() == {waiting}
        host.kill_agent()
        eventually(lambda: not host.sandboxes(), "the sandbox to end itself")
