"""Start the services, prepare the host meanwhile, keep them running, and stop them in order."""

import gc
import importlib
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from podbay.services import database_reserve, open_files, preparation, processes
from podbay.services.boot import setup_django
from podbay.settings.config import Config
from podbay.up import terminal
from podbay.up.broker import Broker, private_broker
from podbay.up.children import Errand
from podbay.up.folder import LOOPBACK, DataFolder, check_port, reserved_port
from podbay.up.recorder import Recorder
from podbay.up.supervisor import Service, Supervisor
from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.errors import Finding, HostError
from workspaces.agent.images.programs import find_program
from workspaces.errors import Conflict
from workspaces.policy import Policy

_SHARED_MODULES = ["cryptography.x509", "podbay.streams.session_events", "podbay.web.problems", "uvloop"]
_REPLACED = ["PODBAY_HOST_DIR", "PODBAY_REDIS_URL", "PODBAY_HOST_REDIS_URL"]
_NOT_FOR_HOSTS = [
    "PODBAY_DATABASE_URL",
    "PODBAY_REDIS_URL",
    "PODBAY_SECRET_KEY",
    "PODBAY_EMAIL_URL",
    "PODBAY_OIDC_CLIENT_SECRET",
    "PODBAY_METRICS_TOKEN",
]


def up(data_dir: Path, port: int, runtime: str | None) -> None:
    """Start every service, and keep them running until a signal comes."""
    folder, url = DataFolder(data_dir), f"http://{LOOPBACK}:{port}"
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # nohup's wish stands
            signal.signal(each, signal.default_int_handler)
    database_reserve.make_room_to_start(folder.control)
    with folder.locked(url), reserved_port(port, "console"), reserved_port(port + 1, "gateway"):
        _set_variables(folder, port, runtime)
        Config(), Policy()  # a wrong setting is refused before the long part
        host_config = HostConfig()
        with private_broker(find_program("redis-server", lambda line: None)) as broker:
            os.environ.update(PODBAY_REDIS_URL=broker.url, PODBAY_HOST_REDIS_URL=broker.host_url)
            _Run(folder, port, broker, host_config).until_interrupted()


def _set_variables(folder: DataFolder, port: int, runtime: str | None) -> None:
    url = f"http://{LOOPBACK}:{port}"
    for name in _REPLACED:
        if os.environ.pop(name, ""):
            terminal.warn(f"{name} has no effect: podbay up uses its own.")
    os.environ.update(
        PODBAY_DATA_DIR=str(folder.root),
        PODBAY_HOST_DIR=str(folder.host),
        PODBAY_URL=url,
        PODBAY_UNDER_UP="true",
    )
    os.environ.setdefault("PODBAY_HOST_LOCAL_REPOSITORIES", "true")
    os.environ.setdefault("PODBAY_CONSOLE_URL", url)
    os.environ.setdefault("PODBAY_GATEWAY_URL", f"http://{LOOPBACK}:{port + 1}")
    if runtime:
        os.environ["PODBAY_RUNTIME"] = runtime


class _Run:
    def __init__(self, folder: DataFolder, port: int, broker: Broker, host_config: HostConfig) -> None:
        self.folder, self.port, self.broker, self.host_config = folder, port, broker, host_config
        self.ssh_port = _offer_port(port + 2, "SSH jump host", "PODBAY_JUMP_HOST")
        self.grpc_port = _offer_port(port + 3, "gRPC server", "PODBAY_GRPC_ADDRESS")
        self.supervisor = Supervisor(terminal.warn)

    def until_interrupted(self) -> None:
        preparation.clear()
        builds = Errand("builds", partial(_prepare_host, self.host_config))
        try:
            _load_shared_code()
            from podbay.up import records

            opening = Errand("database", partial(records.prepare_database, self.folder.admin_token))
            host_token, sign_in_link = opening.result()
            self._start_control_plane()
            self._tend_until(lambda: builds.is_done() or bool(preparation.builds()))
            if not builds.is_done():
                terminal.invite(sign_in_link)
                sign_in_link = None  # it may be spent by the time of the greeting
                self._show_progress(builds.is_done)
            isolation, findings = builds.result()
            for finding in findings:
                terminal.warn(str(finding))
            try:
                self._start_host(host_token)
                terminal.greet(sign_in_link, self.host_config.host_ipus, isolation, self.folder.root)
                self._tend_until(lambda: False, every=0.5)
            finally:
                self._shut_down()
        finally:
            builds.end()
            self.supervisor.stop()
            preparation.clear()

    def _start_control_plane(self) -> None:
        # Another program may have come meanwhile, and would pass for our service.
        check_port(self.port, "console")
        check_port(self.port + 1, "gateway")
        self._add("redis", partial(os.execv, self.broker.command[0], self.broker.command))
        self._tend_until(self.broker.socket.exists)
        self._add("web", partial(processes.web, LOOPBACK, self.port, with_worker=True))
        self._add(
            "gateway", partial(processes.gateway, LOOPBACK, self.port + 1, self.ssh_port, self.grpc_port)
        )
        self._tend_until(lambda: _listens(self.port) and _listens(self.port + 1))

    def _show_progress(self, done: Callable[[], bool]) -> None:
        with terminal.Bars() as bars:
            while not done():
                self._tend_until(done, at_most=0.2)
                bars.show(preparation.builds())

    def _start_host(self, token: str) -> None:
        """Start the host, and return once a session can start."""
        self._add("host", partial(_run_host, self.host_config.model_copy(update={"host_token": token})))
        self._tend_until(lambda: _is_ready(self.port))
        preparation.clear()

    def _add(self, name: str, serve: Callable[[], None]) -> None:
        def run() -> None:
            open_files.watch()
            serve()

        self.supervisor.add(Service(name, run, self.folder.logs / f"{name}.log"))

    def _tend_until(
        self, done: Callable[[], bool], *, every: float = 0.05, at_most: float = float("inf")
    ) -> None:
        give_up = time.monotonic() + at_most
        while not done() and time.monotonic() < give_up:
            self.supervisor.tend()
            time.sleep(every)

    def _shut_down(self) -> None:
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, signal.SIG_IGN)
        from podbay.up import records
        from workspaces.agent.main import remove_sandboxes

        try:
            stopping = Errand("stop", records.stop_sessions)
            self._tend_until(stopping.is_done)
            stopping.result()
        finally:
            self.supervisor.stop()
            remove_sandboxes(self.host_config)
        records.note_sandboxes_removed()
        terminal.console.print("Podbay has stopped.")


def _prepare_host(config: HostConfig) -> tuple[Isolation, list[Finding]]:
    from workspaces.agent.main import prepare  # here, so that its memory goes with the errand

    os.nice(10)  # the console comes first, and then Docker, whose share of the builds ends last
    return prepare(config, Recorder().watch)


def _run_host(config: HostConfig) -> None:
    from workspaces.agent.main import run

    for name in _NOT_FOR_HOSTS:  # or the programs that it runs would inherit them
        os.environ.pop(name, None)
    try:
        run(config)
    except HostError as error:
        raise SystemExit(f"Error: {error}") from None


def _load_shared_code() -> None:
    """Load what the services all need, so that it is in memory once."""
    gc.disable()  # a collection leaves gaps in pages, and a child that filled one would copy the page
    setup_django()
    for module in _SHARED_MODULES:
        importlib.import_module(module)
    gc.freeze()  # a collection also writes to each object that it looks at
    gc.enable()


def _offer_port(port: int, what: str, setting: str) -> int | None:
    """Give one more port for the gateway. Little needs these, so a taken one is only a warning."""
    try:
        check_port(port, what)
    except Conflict as taken:
        terminal.warn(f"{taken} Until then, Podbay has no {what}.")
        return None
    os.environ.setdefault(setting, f"{LOOPBACK}:{port}")
    return port


def _is_ready(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(LOOPBACK, port, timeout=10)) as web:
        web.request("GET", "/readyz")
        return web.getresponse().status == HTTPStatus.OK
    return False


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
