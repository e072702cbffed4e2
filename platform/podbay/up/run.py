"""Prepare, start the services, keep them running, and stop them in order."""

import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from podbay.services import database_reserve
from podbay.services.boot import setup_django
from podbay.settings.config import Config
from podbay.up.broker import Broker, private_broker
from podbay.up.folder import LOOPBACK, DataFolder, check_port, reserved_port
from podbay.up.supervisor import Service, Supervisor
from workspaces.agent import main as host
from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.images.programs import find_program
from workspaces.errors import Conflict
from workspaces.policy import Policy

STOP_SESSIONS_SECONDS = 25

_SANDBOXES: dict[Isolation, str] = {
    "docker": "Docker containers",
    "bubblewrap": "processes under bubblewrap, which share this machine's network",
    "none": "plain processes",
}
_NO_ISOLATION = (
    "Neither Docker nor user namespaces are in use, so a workspace can reach others and this machine. "
    "So only administrators start sessions, unless you set PODBAY_UNISOLATED_SESSIONS=everyone."
)
_REPLACED = ["PODBAY_HOST_DIR", "PODBAY_REDIS_URL", "PODBAY_HOST_REDIS_URL"]
_NOT_FOR_HOSTS = [
    "PODBAY_DATABASE_URL",
    "PODBAY_REDIS_URL",
    "PODBAY_SECRET_KEY",
    "PODBAY_EMAIL_URL",
    "PODBAY_OIDC_CLIENT_SECRET",
    "PODBAY_METRICS_TOKEN",
]

console = Console(highlight=False, markup=False, soft_wrap=True)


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
        redis, isolation = _prepare(host_config)
        with private_broker(redis) as broker:
            os.environ.update(
                PODBAY_UP_ISOLATION=isolation,
                PODBAY_REDIS_URL=broker.url,
                PODBAY_HOST_REDIS_URL=broker.host_url,
            )
            _Run(folder, port, broker, host_config).until_interrupted(isolation)


def _set_variables(folder: DataFolder, port: int, runtime: str | None) -> None:
    url = f"http://{LOOPBACK}:{port}"
    for name in _REPLACED:
        if os.environ.pop(name, ""):
            console.print(f"{name} has no effect: podbay up uses its own.", style="yellow")
    os.environ.update(
        PODBAY_DATA_DIR=str(folder.root),
        PODBAY_HOST_DIR=str(folder.host),
        PODBAY_URL=url,
    )
    os.environ.setdefault("PODBAY_HOST_LOCAL_REPOSITORIES", "true")
    os.environ.setdefault("PODBAY_CONSOLE_URL", url)
    os.environ.setdefault("PODBAY_GATEWAY_URL", f"http://{LOOPBACK}:{port + 1}")
    if runtime:
        os.environ["PODBAY_RUNTIME"] = runtime


def _prepare(host_config: HostConfig) -> tuple[Path, Isolation]:
    columns = (
        SpinnerColumn(finished_text="✓"),
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console) as progress:
        if not console.is_terminal:
            console.print(
                "Preparing Redis, Jupyter and the default image. The first time takes a few minutes."
            )
        task = progress.add_task("Redis", total=None)
        redis = find_program("redis-server", lambda line: None)
        progress.update(task, total=1, completed=1)
        return redis, host.prepare(host_config, progress)


class _Run:
    def __init__(self, folder: DataFolder, port: int, broker: Broker, host_config: HostConfig) -> None:
        self.folder, self.port, self.broker, self.host_config = folder, port, broker, host_config
        self.supervisor = Supervisor(partial(console.print, style="yellow"))

    def until_interrupted(self, isolation: Isolation) -> None:
        # In a process that ends, so that this one does not hold Django in memory while it only watches.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as apart:
            host_token, sign_in_link = apart.submit(_open_up, self.folder.admin_token).result()
        try:
            self._start_services(host_token)
            self._tend_until(lambda: _is_ready(self.port))
            self._greet(sign_in_link, isolation)
            self._tend_until(lambda: False, every=0.25)
        finally:
            self._shut_down()

    def _start_services(self, host_token: str) -> None:
        # Another program may have come while the images were built, and would pass for our service.
        check_port(self.port, "console")
        check_port(self.port + 1, "gateway")
        more_ports = [
            *_offer_port(self.port + 2, "SSH jump host", "--ssh-port", "PODBAY_JUMP_HOST"),
            *_offer_port(self.port + 3, "gRPC server", "--grpc-port", "PODBAY_GRPC_ADDRESS"),
        ]
        podbay = [sys.executable, "-P", "-m", "podbay"]
        self._add("redis", self.broker.command)
        self._add("web", [*podbay, "serve", "web", "--port", str(self.port)])
        self._add("gateway", [*podbay, "serve", "gateway", "--port", str(self.port + 1), *more_ports])
        # /readyz follows the host, so the host waits for all else that a session needs.
        self._tend_until(
            lambda: self.broker.socket.exists() and _listens(self.port) and _listens(self.port + 1)
        )
        self._add(
            "host", [*podbay, "host"], PODBAY_HOST_TOKEN=host_token, **dict.fromkeys(_NOT_FOR_HOSTS, "")
        )
        self._add("worker", [*podbay, "serve", "worker", "--beat"])

    def _add(self, name: str, command: list[str], **variables: str) -> None:
        self.supervisor.add(
            Service(name, command, self.folder.logs / f"{name}.log", {**os.environ, **variables})
        )

    def _tend_until(
        self, done: Callable[[], bool], *, every: float = 0.05, at_most: float = float("inf")
    ) -> None:
        give_up = time.monotonic() + at_most
        while not done() and time.monotonic() < give_up:
            self.supervisor.tend()
            time.sleep(every)

    def _greet(self, link: str | None, isolation: Isolation) -> None:
        console.print(f"\nPodbay is ready at {os.environ['PODBAY_CONSOLE_URL']}", style="bold green")
        if link:
            console.print(f"Sign in as the administrator (the link works once):\n\n  {link}\n")
        console.print(f"Host       {self.host_config.host_ipus} simulated IPUs")
        console.print(f"Sandboxes  {_SANDBOXES[isolation]}")
        console.print(f"Data       {self.folder.root} (an API token is in admin-token)")
        if isolation == "none":
            console.print(_NO_ISOLATION, style="yellow")
        console.print("Press Ctrl-C to stop.")

    def _shut_down(self) -> None:
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, signal.SIG_IGN)
        setup_django()
        from podbay.up import records

        try:
            records.ask_sessions_to_stop()
            if not records.sessions_have_stopped() and console.file.isatty():
                console.print("\nStopping the sessions; their files are kept.")
            self._tend_until(records.sessions_have_stopped, at_most=STOP_SESSIONS_SECONDS)
        finally:
            self.supervisor.stop()
            host.remove_sandboxes(self.host_config)
        records.note_sandboxes_removed()
        console.print("Podbay has stopped.")


def _offer_port(port: int, what: str, option: str, setting: str) -> list[str]:
    """Give the gateway's option for one more port. Little needs these, so a taken one is only a warning."""
    try:
        check_port(port, what)
    except Conflict as taken:
        console.print(f"{taken} Until then, Podbay has no {what}.", style="yellow")
        return []
    os.environ.setdefault(setting, f"{LOOPBACK}:{port}")
    return [option, str(port)]


def _open_up(admin_token: Path) -> tuple[str, str | None]:
    setup_django()
    from podbay.up import records

    return records.prepare_database(admin_token)


def _is_ready(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(LOOPBACK, port, timeout=10)) as web:
        web.request("GET", "/readyz")
        return web.getresponse().status == HTTPStatus.OK
    return False


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
