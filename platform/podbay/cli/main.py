"""The commands put together, and how their errors are shown."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer
from pydantic import ValidationError

from podbay.cli import server
from workspaces.agent.errors import HostError
from workspaces.errors import Refusal

_LONG_LIVED = ("up", "serve", "host")


def commands() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
    app.callback()(podbay)
    app.add_typer(server.app)
    if sys.argv[1:] and sys.argv[1] in _LONG_LIVED:  # each would hold the client's code in memory for ever
        return app
    from podbay.cli import admin, jobs, keeping, operations, projects, remote, trash, workspaces

    for module in (operations, workspaces, remote, keeping, trash):
        app.add_typer(module.app)
    for name, group in (("job", jobs.app), ("project", projects.projects), ("secret", projects.secrets)):
        app.add_typer(group, name=name, rich_help_panel="Jobs and projects")
    app.add_typer(admin.app, name="admin", rich_help_panel=server.PANEL)
    return app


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
    try:
        commands()(prog_name="podbay")
    except (Refusal, HostError) as error:
        _fail(str(error))
    except OSError as error:
        if not error.filename:
            raise
        _fail(f"{error.filename}: {error.strerror}. Check the path, and that you may use it.")
    except ValidationError as error:
        if error.title not in ("Config", "Policy"):
            raise
        first = error.errors()[0]
        name = f"PODBAY_{str(first['loc'][0]).upper()}: " if first["loc"] else ""
        _fail(f"{name}{first['msg'].removeprefix('Value error, ')}. Correct the setting and start again.")


def _fail(message: str) -> None:
    from podbay.cli.output import errors

    errors.print(f"Error: {message}", style="red")
    sys.exit(1)
