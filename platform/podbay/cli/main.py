"""The commands put together, and how their errors are shown."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer
from pydantic import ValidationError

from podbay.cli import admin, jobs, keeping, operations, projects, remote, server, workspaces
from podbay.cli.output import errors
from workspaces.errors import Refusal
from workspaces.host.errors import HostError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)
app.add_typer(server.app)
app.add_typer(operations.app)
app.add_typer(workspaces.app)
app.add_typer(remote.app)
app.add_typer(keeping.app)
app.add_typer(jobs.app, name="job", rich_help_panel="Jobs and projects")
app.add_typer(projects.projects, name="project", rich_help_panel="Jobs and projects")
app.add_typer(projects.secrets, name="secret", rich_help_panel="Jobs and projects")
app.add_typer(admin.app, name="admin", rich_help_panel=server.PANEL)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"podbay {version('podbay')}")
        raise typer.Exit


@app.callback()
def podbay(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Notebooks on simulated Graphcore IPUs."""


def main() -> None:
    try:
        app(prog_name="podbay")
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
    errors.print(f"Error: {message}", style="red")
    sys.exit(1)
