"""Commands that run Podbay itself. Each imports what it needs, so that the client starts quickly."""

import logging.config
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from podbay.services import logs, open_files
from workspaces import paths

app = typer.Typer()
PANEL = "Running Podbay"

Runtime = Annotated[
    Literal["auto", "docker", "process"] | None,
    typer.Option(help="What sandboxes are. By default Docker if an engine answers, else processes."),
]


@app.command(rich_help_panel=PANEL)
def up(
    data_dir: Annotated[
        Path | None, typer.Option(help="Holds control/ (the database), host/storage/, logs/ and admin-token.")
    ] = None,
    port: Annotated[
        int,
        typer.Option(min=1, max=65532, help="The console's; the gateway, SSH and gRPC take the next three."),
    ] = 8000,
    runtime: Runtime = None,
) -> None:
    """Run everything on this machine, until Ctrl-C.

    It runs Redis, the web server with a worker in it, the gateway and one host, and restarts any that dies.

    Each run prints a new sign-in link for the administrator. Ctrl-C or SIGTERM stops the sessions too.
    """
    from podbay.up import run

    _check_setting_names()
    open_files.raise_limit()
    with suppress(KeyboardInterrupt):
        run.up((data_dir or paths.data_dir()).expanduser().resolve(), port, runtime)


@app.command(rich_help_panel=PANEL)
def host(
    url: Annotated[str | None, typer.Option(help="The console's address, or set PODBAY_URL.")] = None,
    token: Annotated[str | None, typer.Option(help="This host's token, or set PODBAY_HOST_TOKEN.")] = None,
    ipus: Annotated[int | None, typer.Option(help="How many simulated IPUs to offer; 16 by default.")] = None,
    address: Annotated[
        str | None, typer.Option(help="The address at which the gateway reaches this machine.")
    ] = None,
    runtime: Runtime = None,
) -> None:
    """Run a host's agent."""
    if token:
        _restart_with_token_hidden(token)
    from workspaces.agent.config import HostConfig
    from workspaces.agent.main import run

    logging.config.dictConfig(
        logs.logging_config("json" if os.environ.get("PODBAY_LOG_FORMAT") == "json" else "text")
    )
    _check_setting_names()
    open_files.raise_limit()
    open_files.watch()
    given = {"url": url, "host_ipus": ipus, "host_address": address, "runtime": runtime}
    run(HostConfig(**{name: value for name, value in given.items() if value is not None}))


@app.command(rich_help_panel=PANEL)
def serve(
    service: Literal["web", "gateway", "worker", "beat", "controller"],
    address: Annotated[str, typer.Option(help="Where web or gateway listens.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="By default 8000 for web, and 8001 for gateway.")] = None,
    ssh_port: Annotated[
        int | None, typer.Option(help="Have the gateway be an SSH jump host there too.")
    ] = None,
    grpc_port: Annotated[
        int | None, typer.Option(help="Have the gateway serve deployments over gRPC there too.")
    ] = None,
    beat: Annotated[bool, typer.Option("--beat", help="Have the worker keep the timetable too.")] = False,
    release: Annotated[
        str, typer.Option(help="The Helm release whose IPUJobs the controller serves.")
    ] = "podbay",
    wait: Annotated[bool, typer.Option("--wait", help="First wait until podbay migrate has run.")] = False,
) -> None:
    """Run one service of a fleet's control plane."""
    from podbay.services import processes

    _check_setting_names()
    open_files.raise_limit()
    open_files.watch()
    if wait:
        processes.wait_for_migration()
    match service:
        case "web":
            processes.web(address, port or 8000)
        case "gateway":
            processes.gateway(address, port or 8001, ssh_port, grpc_port)
        case "worker":
            processes.worker(with_beat=beat)
        case "beat":
            processes.beat()
        case "controller":
            processes.controller(release)


def _check_setting_names() -> None:
    from podbay.settings import names

    for warning in names.check():
        print(f"Warning: {warning}", file=sys.stderr)


def _restart_with_token_hidden(token: str) -> None:
    """Run the same command with the token in its environment: every user can read a command line."""
    words = [word for word in sys.orig_argv if word not in ("--token", token, f"--token={token}")]
    os.execve(sys.executable, [sys.executable, *words[1:]], {**os.environ, "PODBAY_HOST_TOKEN": token})
