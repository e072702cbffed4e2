"""A running `podbay up` on Docker, behind the same verbs as the peer."""

import io
import json
from contextlib import contextmanager, redirect_stdout
from itertools import count
from types import SimpleNamespace

import docker
import psutil

from tests.agent.control_plane import eventually
from tests.agent.harness import ORDINARY_UID
from tests.agent.services import commit
from tests.benchmarks.machine import wait_until_quiet
from tests.lab.visit import NOTEBOOK, notebook_with
from tests.support.installation import SessionJupyter, running_podbay
from workspaces.agent.config import HostConfig
from workspaces.filesystem import chown_tree

DEFAULT_POOL = HostConfig.model_fields["host_warm_sandboxes"].default


class Podbay:
    def __init__(self, installation, pool):
        self.installation, self.api, self.pool = installation, installation.api, pool
        self.repository = installation.root / "repository"
        self.numbers = count()
        modules = {f"model/layer_{number}.py": f"WIDTH = {number}\n" * 200 for number in range(20)}
        commit(self.repository, {NOTEBOOK: notebook_with("1 + 1"), **modules})
        if installation.user:
            chown_tree(self.repository, (ORDINARY_UID, ORDINARY_UID))

    def prepare(self):
        """Nothing is made ahead: a workspace's first start also creates it and clones."""
        return SimpleNamespace(name=f"Workspace {next(self.numbers)}", record=None)

    def start(self, workspace):
        if workspace.record:
            workspace.record = self.api("POST", f"/workspaces/{workspace.record['id']}/start", {})
        else:
            recipe = {"repository": str(self.repository), "machine_type": "IPUx1"}
            workspace.record = self.api.create(workspace.name, **recipe)
        return SessionJupyter(self._follow(workspace, "running")["url"], self.api.token)

    def stop(self, workspace):
        """A session is `stopped` in the very transaction that frees its IPUs."""
        workspace.record = self.api("POST", f"/workspaces/{workspace.record['id']}/stop")
        self._follow(workspace, "stopped")

    def settle(self):
        eventually(lambda: len(self._warm()) >= self.pool, self.installation.logs, seconds=300)
        wait_until_quiet()

    def sign_in(self, page, workspace):
        self.installation.sign_in(page)

    def start_button(self, page, workspace):
        page.goto(workspace.record["console_url"])
        return page.locator("#start")

    def processes(self):
        supervisor = psutil.Process(self.installation.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def pool_processes(self):
        engine = docker.APIClient(version="auto")
        pids = [engine.inspect_container(f"podbay-{id}")["State"]["Pid"] for id in self._warm()]
        return [each for init in map(psutil.Process, pids) for each in (init, *init.children(recursive=True))]

    def _warm(self):
        """Sandboxes whose Jupyter is up, and that have no session."""
        return [
            folder.name
            for folder in self.installation.data.glob("host/sandboxes/*")
            if (folder / "run/outbox/server.json").exists() and not (folder / "control/session.json").exists()
        ]

    def _follow(self, workspace, state):
        return follow(self.installation, workspace.record["session"], state)


def follow(installation, session, state):
    """Waits as a page does, since polling would take the processor from what is timed."""
    with installation.api.http.stream("GET", f"/sessions/{session['id']}/events") as events:
        for line in events.iter_lines():
            if line.startswith("data: ") and (session := json.loads(line[6:])).get("state") == state:
                return session
    raise AssertionError(f"The session never was {state}: {session}\n{installation.logs()}")


@contextmanager
def podbay_up(pool=DEFAULT_POOL, command=None, mode="docker", **settings):
    manager = running_podbay(mode, command=command, PODBAY_HOST_WARM_SANDBOXES=str(pool), **settings)
    installation = manager.__enter__()
    try:
        yield Podbay(installation, pool)
    finally:
        with redirect_stdout(io.StringIO()):  # it prints its logs, for pytest
            manager.__exit__(None, None, None)
