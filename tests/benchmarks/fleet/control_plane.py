"""A control plane of real processes, whose database the benchmark's own process can fill."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil

from podbay.services import open_files
from podbay.services.boot import setup_django
from podbay.up.broker import private_broker
from tests.agent.control_plane import eventually
from tests.agent.harness import open_folder
from tests.support.installation import free_ports
from tests.support.postgres import running_postgres
from workspaces.agent.images.programs import find_program
from workspaces.filesystem import remove_tree

METRICS_TOKEN = "m" * 32


class ControlPlane:
    """Sets Django up, so models are imported only once there is one."""

    def __init__(self, stack, database):
        self._stack, self._postmaster, self.services = stack, None, {}
        self.root, self.port = open_folder(), free_ports()
        self.url = f"http://127.0.0.1:{self.port}"
        stack.callback(remove_tree, self.root)
        (self.root / "control").mkdir()
        broker = stack.enter_context(private_broker(find_program("redis-server", lambda line: None)))
        self.spawn(*broker.command)
        os.environ.update(
            PODBAY_DATA_DIR=str(self.root),
            PODBAY_REDIS_URL=broker.url,
            PODBAY_HOST_REDIS_URL=broker.host_url,
            PODBAY_METRICS_TOKEN=METRICS_TOKEN,
        )
        if database == "postgresql":
            server = stack.enter_context(running_postgres())
            os.environ["PODBAY_DATABASE_URL"] = server.url
            self._postmaster = psutil.Process(
                int((server.folder / "data/postmaster.pid").read_text().split()[0])
            )
        setup_django()
        from django.core.management import call_command
        from django.db import connection

        if self._postmaster:
            stack.callback(connection.close_pool)
        call_command("migrate", verbosity=0)

    def spawn(self, *command):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return psutil.Process(process.pid)

    def serve(self, name, *options):
        self.services[name] = self.spawn(sys.executable, "-m", "podbay", "serve", name, *options)

    def serve_web(self):
        self.serve("web", "--port", str(self.port))
        eventually(self._answers, "the web server")

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", trust_env=False).is_success

    @contextmanager
    def processor_shares(self):
        """Yield a dictionary that ends up with the percentage of a core that each service took meanwhile."""
        shares, began, before = {}, time.monotonic(), self._processor_seconds()
        yield shares
        for name, seconds in self._processor_seconds().items():
            shares[name] = 100 * (seconds - before[name]) / (time.monotonic() - began)

    def _processor_seconds(self):
        found = {name: sum(process.cpu_times()[:2]) for name, process in self.services.items()}
        found["database"] = 0
        if self._postmaster:  # its own times include those of its children that have ended
            for process in [self._postmaster, *self._postmaster.children()]:
                with suppress(psutil.NoSuchProcess):
                    found["database"] += sum(process.cpu_times()[:4])
        return found


@contextmanager
def control_plane(database):
    open_files.raise_limit()
    with ExitStack() as stack:
        yield ControlPlane(stack, database)
