"""Arguments and options that several commands take."""

from datetime import datetime, timedelta
from typing import Annotated

import typer

from workspaces.errors import Invalid
from workspaces.recipes.durations import read_duration

WORKSPACES_PANEL = "Workspaces"

WorkspaceName = Annotated[str, typer.Argument(metavar="WORKSPACE", help="Its name or id.")]
Project = Annotated[str, typer.Argument(metavar="PROJECT", help="Its name or id.")]
Moment = Annotated[
    str, typer.Argument(help="Such as 2027-03-01T14:00, in this machine's time zone unless it names one.")
]
Length = Annotated[str, typer.Argument(help="Such as 2h or 90m.")]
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


def period_in(start: str, length: str) -> tuple[datetime, datetime]:
    """Read a start, which may be "now", and a length as a start and an end."""
    try:
        begins = (datetime.now() if start == "now" else datetime.fromisoformat(start)).astimezone()
        return begins, begins + timedelta(seconds=read_duration(length, field="length"))
    except (ValueError, OverflowError):
        detail = "That is not a start and a length that a calendar has."
        raise Invalid("invalid_period", detail, "Write them as 2027-03-01T14:00 2h, or now 2h.") from None
