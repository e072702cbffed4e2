"""The commands put together, and how their errors are shown."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer
from pydantic import ValidationError

from podbay.cli import server
from workspaces.errors import ExplainedError

_SERVER_COMMANDS = ("up", "serve", "host")


def commands(chosen: str | None = None) -> typer.Typer:
    """Put the `podbay` command together: all of it, or less if the `chosen` subcommand is known.

    A server would hold the client's code in memory for ever, and `admin` would slow the others' start.
    """
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
    app.callback()(podbay)
    app.add_typer(server.app)
    if chosen in _SERVER_COMMANDS:
        return app
    from podbay.cli import (
        copies,
        deployments,
        files,
        jobs,
        keys,
        login,
        operations,
        projects,
        remote,
        reservations,
        sessions,
        ssh,
        sweeps,
        tokens,
        trash,
        variables,
        workspaces,
    )

    for module in (operations, login, workspaces, sessions, ssh, remote, files, copies, trash, reservations):
        app.add_typer(module.app)
    groups = {
        "job": _joined(jobs.app, sweeps.app),
        "deployment": deployments.app,
        "project": projects.projects,
        "reservation": reservations.reservations,
        "variable": variables.variables,
        "secret": variables.secrets,
        "token": tokens.app,
        "ssh-key": keys.ssh_keys,
        "git-key": keys.git_keys,
    }
    for name, group in groups.items():
        app.add_typer(group, name=name, rich_help_panel="Jobs and projects")
    if chosen in (None, "admin"):
        from podbay.cli import admin

        app.add_typer(admin.app, name="admin", rich_help_panel=server.PANEL)
    return app


def _joined(first: typer.Typer, more: typer.Typer) -> typer.Typer:
    group = typer.Typer(no_args_is_help=True, help=first.info.help)
    group.add_typer(first)
    group.add_typer(more)
    return group


def _show_version(asked: bool) -> None:
    if asked:
        print(f"podbay {version('podbay')}")
        raise typer.Exit


def podbay(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Notebooks on simulated Graphcore IPUs."""


def main() -> None:
    """Run the command line. An error that a person can mend is printed with no traceback."""
    chosen = sys.argv[1] if len(sys.argv) > 1 and not sys.argv[1].startswith("-") else None
    try:
        commands(chosen)(prog_name="podbay")
    except ExplainedError as error:
        _fail(str(error))
    except OSError as error:
        if not error.filename:
            raise
        _fail(f"{error.filename}: {error.strerror}. Check the path, and that you may use it.")
    except ValidationError as error:
        _fail(_describe_invalid_value(error))


def _describe_invalid_value(error: ValidationError) -> str:
    """Word the error of a setting, or of a request's body. Any other is a fault, and is raised again."""
    from podbay.api.schemas.base import Body

    first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ")
    field = str(first["loc"][0]) if first["loc"] else ""
    if error.title in ("Config", "Policy"):
        variable = f"PODBAY_{field.upper()}: " if field else ""
        return f"{variable}{reason}. Correct the setting and start again."
    if error.title in {body.__name__ for body in Body.kinds()}:
        return f"{field}: {reason}. Correct it, and try again." if field else f"{reason}."
    raise error


def _fail(message: str) -> None:
    from podbay.cli.output import errors

    errors.print(f"Error: {message}", style="red")
    sys.exit(1)
