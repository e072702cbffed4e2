"""A fleet whose every part is a process that a test can kill: PostgreSQL, Redis, four services and a host."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import docker
import psutil
import psycopg
import redis
from psycopg.rows import namedtuple_row

from podbay.up.broker import redis_settings
from tests.agent.control_plane import eventually
from tests.agent.harness import open_folder, require
from tests.faults.relay import Relay
from tests.support.installation import Client, free_ports
from tests.support.needs import need
from tests.support.postgres import running_postgres
from tests.support.small_disk import small_disk
from workspaces import paths
from workspaces.agent.config import HostConfig
from workspaces.agent.images.programs import find_program
from workspaces.agent.main import remove_sandboxes
from workspaces.filesystem import remove_tree

CHECKOUT = Path(__file__).resolve().parents[2]
PODBAY = [sys.executable, "-P", "-m", "podbay"]
HOST, IPUS = "pod2", 2
CONTROL_PLANE = ["redis", "web", "gateway", "worker", "beat"]
SERVICES = [*CONTROL_PLANE, "agent"]
SILENCE_SECONDS = 3
DISK_MIB = 400

_FIRST_START = f"""
from podbay.services.boot import setup_django
setup_django()
from django.core.management import call_command
from podbay.accounts import people, tokens
from workspaces.fleet import hosts
call_command("migrate", verbosity=0)
print(tokens.issue(people.first_admin()[0], "faults")[1], hosts.add({HOST!r}, actor=None)[1])
"""


class Fleet:
    def __init__(self, root, postgres):
        self.root, self.postgres, self.processes = root, postgres, {}
        self.storage = root / "host/storage"
        self.docker = docker.APIClient(os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock")
        web, broker = free_ports(), free_ports()
        self._ports = {"web": web, "gateway": web + 1, "redis": broker}
        self.relay = Relay(web)
        self.redis_url = f"redis://:control@127.0.0.1:{broker}"
        self.redis = redis.Redis.from_url(self.redis_url, decode_responses=True)
        self._database = None

        settings = [f"port {broker}", "bind 127.0.0.1", f"dir {root}", *redis_settings("control", "hosts")]
        (root / "redis.conf").write_text("\n".join(settings) + "\n")
        self._commands = {
            "redis": [find_program("redis-server", print), root / "redis.conf"],
            "web": [*PODBAY, "serve", "web", "--port", str(web)],
            "gateway": [*PODBAY, "serve", "gateway", "--port", str(web + 1)],
            "worker": [*PODBAY, "serve", "worker"],
            "beat": [*PODBAY, "serve", "beat"],
            "agent": [*PODBAY, "host", "--runtime", "docker", "--ipus", str(IPUS), "--url", self.relay.url],
        }
        common = self._common_variables = {
            **{key: value for key, value in os.environ.items() if not key.startswith(("PODBAY_", "DJANGO_"))},
            "PYTHONPATH": f"{CHECKOUT / 'platform'}:{CHECKOUT}",
            "PODBAY_CACHE_DIR": str(paths.cache_dir()),
        }
        self.control_variables = {
            **common,
            "PODBAY_DATA_DIR": str(root / "data"),
            "PODBAY_DATABASE_URL": postgres.url,
            "PODBAY_REDIS_URL": self.redis_url,
            "PODBAY_HOST_REDIS_URL": f"redis://host:hosts@127.0.0.1:{broker}",
            "PODBAY_CONSOLE_URL": f"http://127.0.0.1:{web}",
            "PODBAY_GATEWAY_URL": f"http://127.0.0.1:{web + 1}",
            "PODBAY_SYNC_SECONDS": "1",
            "PODBAY_HOST_SILENCE_SECONDS": str(SILENCE_SECONDS),
        }
        first_start = [sys.executable, "-P", "-c", _FIRST_START]
        token, host_token = subprocess.check_output(
            first_start, env=self.control_variables, text=True
        ).split()
        self._host_variables = {
            **common,
            "PODBAY_HOST_DIR": str(root / "host"),
            "PODBAY_HOST_TOKEN": host_token,
            "PODBAY_HOST_WARM_SANDBOXES": "0",
        }
        self.api = Client(f"http://127.0.0.1:{web}", token)
        self.label = self.ask("SELECT label FROM workspaces_installation")[0].label

    def start(self, *names):
        """Start those that are down, and wait until those with a port listen on it."""
        for name in set(names) - set(self.processes):
            variables = self._host_variables if name == "agent" else self.control_variables
            with (self.root / f"{name}.log").open("a") as log:
                self.processes[name] = subprocess.Popen(
                    self._commands[name],
                    env=variables,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    start_new_session=True,  # Ctrl-C must reach only the test, which then clears up
                )
        for name in set(names) & set(self._ports):
            eventually(lambda name=name: self._listens(name), f"{name} to listen")

    def kill(self, *names):
        """With SIGKILL. Redis saves nothing, so it comes back empty."""
        doomed = [self.processes.pop(name) for name in names]
        for process in doomed:
            process.kill()
        for process in doomed:
            process.wait()

    def died(self):
        """Services that ended though nobody killed them."""
        return [name for name, process in self.processes.items() if process.poll() is not None]

    def ask(self, query, *values):
        """Straight from the database, which also answers while the web server is down."""
        if self._database is None or self._database.closed:
            self._database = psycopg.connect(self.postgres.url, autocommit=True, row_factory=namedtuple_row)
        return self._database.execute(query, values).fetchall()

    def stop_database(self):
        self.postgres.stop("immediate")
        self._database.close()

    def small_disk(self):
        """The host's folder, once it is certain that this is a file system that may be filled."""
        need("a small volume", (self.root / "host").is_mount(), "run this as a root that may mount")
        return self.root / "host"

    def client(self, *arguments):
        """Start a command of the `podbay` client."""
        variables = {**self._common_variables, "PODBAY_URL": self.api.url, "PODBAY_TOKEN": self.api.token}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*PODBAY, *arguments], env=variables, start_new_session=True, **output)

    def first_process(self, sandbox):
        return psutil.Process(self.docker.inspect_container(f"podbay-{sandbox}")["State"]["Pid"])

    def containers(self):
        """Every sandbox of this installation that Docker has, by sandbox id."""
        found = self.docker.containers(all=True, filters={"label": [f"podbay.installation={self.label}"]})
        return {
            each["Labels"]["podbay.sandbox"]: each for each in found if "podbay.sandbox" in each["Labels"]
        }

    def logs(self):
        return "\n".join(f"--- {log.name}\n{log.read_text()[-3000:]}" for log in self.root.glob("*.log"))

    def close(self):
        self.kill(*list(self.processes))
        self.relay.close()
        for container in self.containers().values():
            with suppress(docker.errors.APIError):
                self.docker.remove_container(container["Id"], force=True)
        remove_sandboxes(HostConfig(host_dir=self.root / "host", runtime="docker"))

    def _listens(self, name):
        assert not self.died(), self.logs()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._ports[name])) == 0


@contextmanager
def running_fleet():
    require("docker")
    with ExitStack() as stack:
        root = open_folder()
        stack.callback(remove_tree, root)
        if os.geteuid() == 0:
            stack.enter_context(small_disk(root / "host", mib=DISK_MIB))
        fleet = Fleet(root, stack.enter_context(running_postgres()))
        stack.callback(fleet.close)
        fleet.start(*SERVICES)
        eventually(lambda: fleet.ask("SELECT 1 FROM workspaces_host WHERE ready"), fleet.logs, seconds=1100)
        yield fleet
