"""The client's commands for the trash."""

from typing import Annotated
from uuid import UUID

import typer

from podbay.cli.client import Client, Json
from podbay.cli.output import AsJson, age, show, table
from podbay.cli.workspaces import PANEL, Which
from workspaces.errors import Invalid, Refusal
from workspaces.wording import size

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def trash(as_json: AsJson = False) -> None:
    """List the workspaces that can be restored. They count against the disk quota."""
    client = Client.signed_in()
    page, of_jobs = client.list_all("/trash"), client.list_all("/trash", jobs=True)["items"]
    rows = (
        (each["name"], age(each["deleted_at"]), size(each["disk_bytes"]), each["id"])
        for each in page["items"]
    )
    listing = table(["NAME", "DELETED", "SIZE", "ID"], rows)
    if page["items"] or as_json or not of_jobs:
        show(page, listing if page["items"] else "The trash is empty.", as_json)
    if of_jobs and not as_json:
        taken = size(sum(each["disk_bytes"] for each in of_jobs))
        print(f"The files of deleted jobs take {taken}. Remove them with podbay purge --jobs.")


@app.command(rich_help_panel=PANEL)
def undelete(workspace: Which, as_json: AsJson = False) -> None:
    """Restore a workspace from the trash."""
    client = Client.signed_in()
    restored = client.call("POST", f"/trash/{_find(client, workspace)['id']}/restore")
    show(restored, f"Restored {restored['name']}.", as_json)


@app.command(rich_help_panel=PANEL)
def purge(
    workspace: Annotated[str | None, typer.Argument(help="Its name or id, in the trash.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Empty your trash.")] = False,
    jobs: Annotated[bool, typer.Option("--jobs", help="Remove the files of your deleted jobs.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove a deleted workspace for good, and free its space."""
    if [workspace is not None, everything, jobs].count(True) != 1:
        raise Invalid(
            "invalid_request", "It is not clear what to remove.", "Give a workspace, --all or --jobs."
        )
    client = Client.signed_in()
    if workspace is not None:
        found = _find(client, workspace)
        path, what = f"/trash/{found['id']}", found["name"]
    else:
        path, what = "/trash", "the files of your deleted jobs" if jobs else "all that is in your trash"
    if not yes:
        typer.confirm(f"Remove {what} for good?", abort=True, err=True)
    client.call("DELETE", path, jobs=jobs or None)
    show({"purged": True}, f"Removed {what} for good.", as_json)


def _find(client: Client, name_or_id: str) -> Json:
    """Its name and id. An id is taken on trust, as an administrator may purge what is not in their list."""
    if named := client.named("/trash", "workspace", name_or_id):
        return named
    try:
        return {"id": UUID(name_or_id), "name": name_or_id}
    except ValueError:
        detail = f"The trash has no workspace called {name_or_id}."
        raise Refusal("not_found", detail, "See podbay trash.") from None
