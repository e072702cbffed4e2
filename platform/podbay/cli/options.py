"""Arguments and options that several commands take."""

from typing import Annotated

import typer

from workspaces.recipes.durations import read_duration

WORKSPACES_PANEL = "Workspaces"

WorkspaceName = Annotated[str, typer.Argument(metavar="WORKSPACE", help="Its name or id.")]
InProject = Annotated[
    str | None, typer.Option(help="The project's name or id; by default your personal one.")
]
Ref = Annotated[str | None, typer.Option(help="A branch, tag or commit.")]
MachineType = Annotated[str | None, typer.Option(help="Such as CPU, IPUx1, IPUx4 or IPUx16.")]
Image = Annotated[
    str | None, typer.Option(help="Such as pytorch, tensorflow or poplar, or a registry's name.")
]
TimeLimit = Annotated[str | None, typer.Option(help="Such as 6h or 90m.")]
Start = Annotated[bool, typer.Option(help="Start it too.")]
Wait = Annotated[bool, typer.Option(help="Wait until it is done, also through the queue.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]


def seconds_in(text: str | None) -> int | None:
    """Read a length of time such as "90m", if one was given."""
    return None if text is None else read_duration(text, field="time_limit_seconds")
