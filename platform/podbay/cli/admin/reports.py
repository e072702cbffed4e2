import json
from typing import Annotated, Literal

import typer

from podbay.cli.admin.common import Limit, Offset, call, list_all, short_time, show_table
from podbay.cli.client import Json
from podbay.cli.output import AsJson

app = typer.Typer()

Day = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="In UTC, and included.")]


@app.command()
def usage(
    since: Day = None,
    until: Day = None,
    by: Literal["user", "day", "day_and_user"] = "user",
    user: str | None = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """IPU-hours; by default each person's over the last 30 days."""
    if as_csv:
        print(call("GET", "/usage.csv", since=since, until=until, by=by, user=user), end="")
        return
    keys = by.split("_and_")

    def row(each: Json) -> list[object]:
        return [
            *(each[key] for key in keys),
            f"{each['ipu_hours']:.2f}",
            "simulated" if each["simulated"] else "",
        ]

    page = list_all("/usage", since=since, until=until, by=by, user=user)
    show_table(page, [*map(str.upper, keys), "IPU-HOURS", "IPUS"], row, as_json)


@app.command()
def events(
    kind: Annotated[str | None, typer.Option(help="How it starts, as in host. or user.signed_in.")] = None,
    user: Annotated[str | None, typer.Option(help="What they did, and what was done to them.")] = None,
    host: str | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
    as_json: AsJson = False,
) -> None:
    """The audit log."""

    def row(event: Json) -> list[object]:
        details = json.dumps(event["details"], ensure_ascii=False) if event["details"] else ""
        return [short_time(event["at"]), event["kind"], event["actor"], event["host"], details]

    page = call("GET", "/events", kind=kind, user=user, host=host, limit=limit, offset=offset)
    show_table(page, ["TIME", "KIND", "ACTOR", "HOST", "DETAILS"], row, as_json)
