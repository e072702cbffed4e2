"""`podbay admin overview`, `usage` and `events`."""

import json
from typing import Annotated, Literal

import typer

from podbay.api.schemas.admin import EventOut, OverviewOut, UsageOut
from podbay.cli.admin.common import Limit, Offset, OfUser, OnHost, admin_api, show_table
from podbay.cli.output import AsJson, age, show, table, time_until, timestamp
from workspaces.wording import size

app = typer.Typer()

Day = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="In UTC, and included.")]


@app.command()
def overview(as_json: AsJson = False) -> None:
    """Show who holds IPUs and whether they use them, the queue and the disks."""
    found = admin_api().get("/overview", OverviewOut)
    now = found.now
    holders = (
        (
            each.session.user,
            each.session.ipu_count,
            each.ipus_in_use,
            age(each.unused_since),
            each.session.workspace_name,
        )
        for each in found.holders
    )
    queue = (
        (each.user, each.machine_type, time_until(each.latest_start), each.workspace_name)
        for each in found.queue
    )
    disks = (
        (
            each.storage_pool,
            size(each.stored_bytes),
            "" if each.disk_free_bytes is None else size(each.disk_free_bytes),
        )
        for each in found.disks
    )
    parts = [
        f"Of {now.ipus} IPUs, {now.held} are held and {now.in_use} in use. In the queue: {now.waiting}.",
        table(["HOLDER", "IPUS", "IN USE", "UNUSED FOR", "WORKSPACE"], holders),
        table(["WAITING", "MACHINE", "STARTS WITHIN", "WORKSPACE"], queue),
        table(["STORAGE POOL", "STORED", "FREE"], disks),
    ]
    show(found, "\n\n".join(parts), as_json)


@app.command()
def usage(
    since: Day = None,
    until: Day = None,
    by: Literal["user", "day", "day_and_user"] = "user",
    user: OfUser = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print IPU-hours; by default each person's over the last 30 days.

    A period may have 366 days. In CSV, a name that a spreadsheet would read as a formula gets a leading '.
    """
    if as_csv:
        print(admin_api().get_text("/usage.csv", since=since, until=until, by=by, user=user), end="")
        return
    keys = by.split("_and_")

    def row(each: UsageOut) -> list[object]:
        return [
            *(getattr(each, key) for key in keys),
            f"{each.ipu_hours:.2f}",
            "simulated" if each.simulated else "",
        ]

    page = admin_api().list_all("/usage", UsageOut, since=since, until=until, by=by, user=user)
    show_table(page, [*map(str.upper, keys), "IPU-HOURS", "IPUS"], row, as_json)


@app.command()
def events(
    kind: Annotated[str | None, typer.Option(help="How it starts, as in host. or user.signed_in.")] = None,
    user: Annotated[str | None, typer.Option(help="What they did, and what was done to them.")] = None,
    host: OnHost = None,
    limit: Limit = 100,
    offset: Offset = 0,
    as_json: AsJson = False,
) -> None:
    """Print the audit log."""

    def row(event: EventOut) -> list[object]:
        details = json.dumps(event.details, ensure_ascii=False) if event.details else ""
        return [timestamp(event.at), event.kind, event.actor, event.host, details]

    page = admin_api().list_page(
        "/events", EventOut, kind=kind, user=user, host=host, limit=limit, offset=offset
    )
    show_table(page, ["TIME", "KIND", "ACTOR", "HOST", "DETAILS"], row, as_json)
