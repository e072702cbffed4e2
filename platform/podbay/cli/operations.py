"""Commands that an operator runs on the server itself, with the services' own settings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from podbay.cli.output import AsJson, errors, printable, show, table
from workspaces.errors import Conflict, Invalid

if TYPE_CHECKING:
    from podbay.settings.config import Config

app = typer.Typer()
PANEL = "Looking after a server"
SOME_FILES_LEFT_OUT = 3

DataDir = Annotated[Path | None, typer.Option(help="The data folder, or set PODBAY_DATA_DIR.")]


class Subject(StrEnum):
    SETTINGS = auto()
    DATABASE = auto()
    REDIS = auto()
    WEB = auto()
    GATEWAY = auto()
    WORKER = auto()
    HOSTS = auto()
    AGENT = auto()
    MACHINE = auto()


@app.command(rich_help_panel=PANEL)
def doctor(
    subjects: Annotated[list[Subject] | None, typer.Argument(help="Examine only these.")] = None,
    data_dir: DataDir = None,
    web: Annotated[
        str | None,
        typer.Option(envvar="PODBAY_DOCTOR_WEB", help="Ask the web server here, not at its public URL."),
    ] = None,
    gateway: Annotated[
        str | None,
        typer.Option(envvar="PODBAY_DOCTOR_GATEWAY", help="Ask the gateway here, not at its public URL."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what is wrong, and what to do about it. Exits with 1 on an error.

    It checks the settings, the database's migrations, Redis's version, its noeviction policy and its
    hosts' user, and that the web server, the gateway and a worker answer.

    It gives each host's state and notices, and warns of a clock that is over 5 seconds off. On a host
    it also checks the agent, the folders, a trial container and the free space.
    """
    from podbay.operations.doctor import examine
    from podbay.operations.guarantees import GUARANTEES, MODES

    _use_data_dir(data_dir)
    findings = list(examine([each.value for each in subjects or []], web, gateway))
    healthy = all(finding.level != "error" for _, finding in findings)
    text = "\n".join(
        f"{finding.level:8} {subject:9} {finding.text} {finding.remedy}".rstrip()
        for subject, finding in findings
    )
    if not subjects:
        text += "\n\n" + table(["A sandbox has", *MODES], ([name, *row] for name, row in GUARANTEES.items()))
    result = {
        "healthy": healthy,
        "findings": [{"subject": subject, **asdict(finding)} for subject, finding in findings],
        "guarantees": {name: dict(zip(MODES, row, strict=True)) for name, row in GUARANTEES.items()},
    }
    show(result, text, as_json)
    raise typer.Exit(0 if healthy else 1)


@app.command(rich_help_panel=PANEL)
def migrate(
    add_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE", help="Unless FILE exists, add that host and write its token there."
        ),
    ] = None,
    host_token: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE", help="Unless that host was ever added, add it with the token in FILE."
        ),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="First wait until the database answers.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Bring a fleet's database up to this release. The first run makes an administrator."""
    from podbay.operations.access import direct_connection
    from podbay.services.boot import setup_django

    hosts, with_tokens = _read_hosts("--add-host", add_host), _read_hosts("--host-token", host_token)
    config = _load_config(data_dir)
    with _explain_file_errors():
        setup_django()
        from podbay.operations import migration

        config.control_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with direct_connection():
            if wait:
                migration.wait_for_database(migrated=False)
            admin = migration.migrate(config.data_dir / "admin-token")
            print("The database is up to date.")
            for name, file in hosts:
                if migration.add_host_once(name, file):
                    print(f"The token of the host {name} is in {file}.")
            for name, file in with_tokens:
                if migration.add_host_with_token(name, file):
                    print(f"The host {name} was added.")
    if admin and not admin.last_login:
        print(f"To sign in, run podbay sign-in-link. An API token is in {config.data_dir / 'admin-token'}.")


@app.command(rich_help_panel=PANEL)
def sign_in_link(
    username: Annotated[str | None, typer.Argument(help="By default the oldest administrator.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Print a link that signs somebody in, once."""
    from podbay.operations import access
    from podbay.services.boot import setup_django

    config = _load_config(data_dir)
    with _explain_file_errors():
        if not config.database_url and not access.sqlite_file(config).exists():
            raise access.no_installation(config)
        setup_django()
    from podbay.accounts.management import issue_sign_in_link
    from podbay.accounts.models import User

    with access.direct_connection():
        if not access.has_tables(config):
            raise access.no_installation(config)
        active = User.objects.filter(is_active=True).order_by("id")
        user = (active.filter(username=username) if username else active.filter(is_superuser=True)).first()
        if user is None:
            who = f"account called {username}" if username else "administrator"
            raise Conflict("no_such_user", f"There is no active {who}.", "Name an account that is active.")
        print(issue_sign_in_link(user, actor=None))


@app.command(rich_help_panel=PANEL)
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, such as podbay.tar.gz.")], data_dir: DataDir = None
) -> None:
    """Save the database, the secrets and this machine's workspace files. Podbay may be running.

    Owners, permissions, links and holes are kept. Sockets, pipes and setuid bits are not.

    It exits with 3 if it had to leave a file out, and names each: one that cannot be read, lies over 200
    folders or 3,500 bytes of path deep, or has over 8 GiB of holes that its file system cannot locate.
    """
    from podbay.operations.backup import back_up

    config, storage = _load_config(data_dir), _storage_dir()
    with _explain_file_errors():
        made = back_up(file, config, storage)
    for name in made.changed:
        errors.print(printable(f"Changed while it was read: {name}"))
    for reason in made.left_out:
        errors.print(printable(f"Left out: {reason}"), style="yellow")
    for pool in made.pools_elsewhere:
        errors.print(
            f"The storage pool {pool} is not here. Back up its files on its own host.", style="yellow"
        )
    files = f"the workspaces in {storage}" if made.has_storage else f"no workspaces, as there is no {storage}"
    print(f"{file} holds the database, the secrets and {files}.")
    raise typer.Exit(SOME_FILES_LEFT_OUT if made.left_out else 0)


@app.command(rich_help_panel=PANEL)
def restore(
    file: Annotated[Path, typer.Argument(help="What podbay backup made.")], data_dir: DataDir = None
) -> None:
    """Fill an empty database and data folder from a backup. It overwrites nothing."""
    from podbay.operations.restore import restore

    config, storage = _load_config(data_dir), _storage_dir()
    with _explain_file_errors():
        manifest = restore(file, config, storage)
    print(f"The backup of {manifest.created_at:%Y-%m-%d %H:%M} UTC is restored. Start Podbay.")


def _use_data_dir(data_dir: Path | None) -> None:
    if data_dir:
        os.environ["PODBAY_DATA_DIR"] = str(data_dir.expanduser().resolve())


def _load_config(data_dir: Path | None) -> "Config":
    from podbay.settings.config import Config

    _use_data_dir(data_dir)
    return Config()


def _storage_dir() -> Path:
    from workspaces.agent.config import HostConfig

    return HostConfig().storage_dir.resolve()


@contextmanager
def _explain_file_errors() -> Iterator[None]:
    """Turn an OSError into a refusal that names the file and a remedy."""
    try:
        yield
    except OSError as error:
        raise Conflict(
            "file_error",
            f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.",
            "Check the path and the room on its disk, and run this as the account that runs Podbay.",
        ) from None


def _read_hosts(option: str, values: list[str] | None) -> list[tuple[str, Path]]:
    pairs = [each.partition("=") for each in values or []]
    if not all(name and file for name, _, file in pairs):
        raise Invalid("invalid_host", f"{option} takes a name and a file.", "Write it as pod16=/path/token.")
    return [(name, Path(file)) for name, _, file in pairs]
