"""A real agent in its own process, and the sessions that a test orders from it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from uuid import uuid4

import docker
import psutil

from tests.agent.control_plane import TOKEN, ControlPlane, eventually
from tests.agent.jupyter import Jupyter
from tests.support.needs import need
from workspaces import paths
from workspaces.agent.config import HostConfig
from workspaces.agent.images.cache import link_tree
from workspaces.agent.images.programs import find_program
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.process import bubblewrap
from workspaces.agent.runtimes.process.sandbox_user import sandbox_user
from workspaces.filesystem import remove_tree
from workspaces.protocol import (
    Home,
    JobWorkload,
    NotebookWorkload,
    Partition,
    Phase,
    SessionOrder,
    SessionSpec,
    StorageTaskOrder,
)

CHECKOUT = Path(paths.__file__).parents[1]
ORDINARY_UID = 61001  # for an agent that is not root, when the tests are
MODES = ["docker", "bubblewrap-root", "bubblewrap-user", "plain-root", "plain-user"]
OWN = "root" if os.geteuid() == 0 else "user"
BUBBLEWRAP, PLAIN = f"bubblewrap-{OWN}", f"plain-{OWN}"


def require(mode):
    if mode.startswith("docker"):
        problem = Engine().why_unusable()
        need("Docker", not problem, problem)
    if mode.endswith("-root"):
        need("root", os.geteuid() == 0, "run the tests as root to cover this mode")
    if mode.startswith("bubblewrap"):
        problem = bubblewrap.why_unusable(find_program("bwrap", print), sandbox_user(HostConfig(), print))
        need("user namespaces", not problem, problem)


def ordinary_user(mode):
    """Popen's keywords. In the mode docker-user, they are in the engine's group."""
    groups = [os.stat(Engine().address.removeprefix("unix://")).st_gid] if mode.startswith("docker") else []
    return {"user": ORDINARY_UID, "group": ORDINARY_UID, "extra_groups": groups}


def open_folder():
    """Unlike pytest's own, one that the sandboxes' uid can enter."""
    folder = Path(tempfile.mkdtemp(prefix="podbay-test-"))
    folder.chmod(0o755)
    return folder


@cache
def python_for_anyone():
    """This Python and this checkout, linked out of a home folder that another uid could not enter."""
    folder = open_folder()
    stdlib, packages = Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("purelib"))
    unused = shutil.ignore_patterns("site-packages", "test", "config-*")
    shutil.copytree(stdlib, folder / "lib" / stdlib.name, ignore=unused)
    for library in Path(sysconfig.get_config_var("LIBDIR")).glob("libpython3*.so*"):
        shutil.copy(library, folder / "lib")
    shutil.copy(Path(sys.executable).resolve(), folder / "python")
    link_tree(packages, folder / "code")
    for part in ("workspaces", "images", "notebooks"):
        shutil.copytree(CHECKOUT / part, folder / "code" / part, dirs_exist_ok=True)
    variables = {"PYTHONHOME": folder, "PYTHONPATH": folder / "code", "LD_LIBRARY_PATH": folder / "lib"}
    return folder, {name: str(value) for name, value in variables.items()}


class Host:
    def __init__(self, mode, plane_address="127.0.0.1", **settings):
        require(mode)
        self.mode = mode
        self.plane = ControlPlane(plane_address)
        self.root = open_folder()
        self.folder = self.root / "host"
        self.storage = self.folder / "storage"
        self.agent = None
        (self.root / "agent.log").touch()
        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith("PODBAY_")},
            "PYTHONPATH": str(CHECKOUT),
            "PODBAY_URL": self.plane.url,
            "PODBAY_HOST_TOKEN": TOKEN,
            "PODBAY_HOST_DIR": str(self.folder),
            "PODBAY_CACHE_DIR": str(paths.cache_dir()),
            "PODBAY_RUNTIME": "docker" if mode.startswith("docker") else "process",
            "PODBAY_SANDBOX_USER_NAMESPACES": str(not mode.startswith("plain")),
            "PODBAY_HOST_LOCAL_REPOSITORIES": "true",
            "PODBAY_HOST_WARM_SANDBOXES": "0",
            **settings,
        }
        self.python, self.user = [sys.executable], {}
        if mode.endswith("-user") and os.geteuid() == 0:
            self._become_ordinary_user()

    def _become_ordinary_user(self):
        folder, variables = python_for_anyone()
        self.variables |= {"PYTHONPATH": variables["PYTHONPATH"]}
        # Root builds, for the shared cache is root's.
        assert self.call("prepare(HostConfig(), print)").wait() == 0
        shutil.rmtree(self.folder)
        os.chown(self.root, ORDINARY_UID, ORDINARY_UID)
        self.variables |= variables | {"HOME": str(self.root), "PATH": os.defpath}
        self.python = [folder / "python"]
        self.user = ordinary_user(self.mode)

    def call(self, statement, **options):
        imports = "import logging; from workspaces.agent.main import *; from workspaces.agent.config import *"
        code = f"{imports}; logging.basicConfig(level='INFO', format='%(asctime)s %(message)s'); {statement}"
        with (self.root / "agent.log").open("a") as log:
            options = {"stdout": log, "stderr": log, **self.user, **options}
            return subprocess.Popen([*self.python, "-c", code], env=self.variables, cwd="/", **options)

    def start_agent(self, before_it_runs="pass", *, wait=True):
        self.plane.report = None
        self.agent = self.call(f"\n{before_it_runs}\nrun(HostConfig())")
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        def ready():
            assert self.agent.poll() is None, self.log
            facts = self.plane.report and self.plane.report.facts
            assert not facts or "could not be built" not in " ".join(facts.notices), facts.notices
            return facts and facts.ready

        eventually(ready, lambda: f"the agent:\n{self.log}", seconds=1100)

    def kill_agent(self):
        self.agent.kill()
        self.agent.wait()

    @property
    def log(self):
        return (self.root / "agent.log").read_text()

    @property
    def facts(self):
        return self.plane.report.facts

    def order(self, *, time_limit=600, idle_limit=None, disk_quota=None, command=None, **spec):
        """Order a notebook session, or with `command` a job. Other keywords are those of its spec."""
        taken = {order.spec.partition.first for order in self.plane.sessions.values() if order.spec}
        defaults = {
            "workload": JobWorkload(command=command) if command else NotebookWorkload(),
            "workspace_id": (workspace_id := spec.get("workspace_id", uuid4())),
            "project_id": workspace_id,  # each has a project of its own
            "image": "pytorch",
            "home": Home(user=1, common_goes_to=1),
            "partition": Partition(first=min(set(range(64)) - taken), count=1),
            "cores": 2,
            "memory_bytes": 2 * 2**30,
        }
        order = SessionOrder(
            id=uuid4(),
            wanted="start",
            spec=SessionSpec(**defaults | spec),
            time_limit_seconds=time_limit,
            idle_limit_seconds=idle_limit,
            disk_quota_bytes=disk_quota,
        )
        self.plane.sessions[order.id] = order
        return Session(self, order)

    def start(self, **order):
        return self.order(**order).ready()

    def run_storage_task(self, kind, workspace_id, **more):
        more = {"project_id": more.get("source_id", workspace_id), **more}
        order = StorageTaskOrder(id=uuid4(), kind=kind, workspace_id=workspace_id, **more)
        self.plane.storage_tasks[order.id] = order
        [report] = eventually(
            lambda: [each for each in self.plane.report.storage_tasks if each.id == order.id], kind
        )
        del self.plane.storage_tasks[order.id]
        return report

    def sandboxes(self):
        """What really runs, asked of Docker or of Linux and not of the agent."""
        if self.mode.startswith("docker"):
            ours = {"label": f"podbay.installation={self.plane.installation}"}
            return {each["Labels"]["podbay.sandbox"] for each in engine().containers(all=True, filters=ours)}
        return set(self._processes())

    def first_process(self, sandbox):
        if self.mode.startswith("docker"):
            return psutil.Process(engine().inspect_container(f"podbay-{sandbox}")["State"]["Pid"])
        return self._processes()[sandbox]

    def _processes(self):
        found = {}
        for pid in psutil.pids():
            with suppress(psutil.Error):
                command = (process := psutil.Process(pid)).cmdline()
                if (
                    command
                    and command[-1].startswith(f"{self.plane.installation}/")
                    and "python" in command[0]
                ):
                    found[command[-1].split("/")[-1]] = process
        return found

    def clear(self):
        """Withdraw every order, and wait until the agent has nothing left."""
        self.plane.down = False
        for orders in (self.plane.sessions, self.plane.checks, self.plane.storage_tasks):
            orders.clear()
        syncs = self.plane.syncs
        eventually(lambda: self.plane.syncs > syncs + 1 and not self.plane.report.sessions, "an empty host")

    def close(self):
        if self.agent:
            self.kill_agent()
        removed = self.call("remove_sandboxes(HostConfig())").wait()
        self.plane.close()
        log, left = self.log, self.sandboxes()
        remove_tree(self.root)
        assert removed == 0 and not left and "Traceback" not in log, log


@contextmanager
def running_host(mode, **settings):
    with closing(Host(mode, **settings)) as host:
        host.start_agent()
        yield host


@cache
def engine():
    return docker.APIClient(Engine().address)


class Session:
    def __init__(self, host, order):
        self.host = host
        self.id = order.id
        self.workspace_id = order.spec.workspace_id
        self.files = host.storage / str(self.workspace_id) / "notebooks"
        self.home = self.files.parent / "homes" / str(order.spec.home.user)

    @property
    def history(self):
        return self.host.plane.history[self.id]

    @property
    def report(self):
        return self.history[-1] if self.history else None

    @property
    def log(self):
        return self.host.plane.logs[self.id]

    @cached_property
    def endpoint(self):
        return next(report.endpoint for report in self.history if report.endpoint)

    @cached_property
    def jupyter(self):
        return Jupyter(self.endpoint)

    def until(self, condition, seconds=90):
        def describe():
            return f"a change in {self.report}\n{self.log}\n{self.host.log}"

        return eventually(lambda: (report := self.report) and condition(report) and report, describe, seconds)

    def ready(self, seconds=90):
        report = self.until(lambda report: report.phase in (Phase.READY, Phase.GONE), seconds)
        assert report.phase is Phase.READY, f"{report.message}\n{self.log}\n{self.host.log}"
        self.change(wanted="run")
        return self

    def change(self, **fields):
        orders = self.host.plane.sessions
        orders[self.id] = orders[self.id].model_copy(update=fields)

    def gone(self, seconds=90):
        report = self.until(lambda report: report.phase is Phase.GONE, seconds)
        self.host.plane.sessions.pop(self.id, None)
        return report

    def stop(self):
        self.change(wanted="stop")
        return self.gone()
