"""The client's commands for the trash."""

from typing import Annotated
from uuid import UUID

import typer

from podbay.api.schemas.admin import DeletedWorkspace
from podbay.api.schemas.projects import ProjectOut
from podbay.api.schemas.workspaces import WorkspaceOut
from podbay.cli.client import Client
from podbay.cli.lookup import find_by_name
from podbay.cli.options import WORKSPACES_PANEL, WorkspaceName, Yes
from podbay.cli.output import AsJson, age, show, table
from workspaces.errors import Invalid, Refusal
from workspaces.wording import size

app = typer.Typer()


@app.command(rich_help_panel=WORKSPACES_PANEL)
def trash(as_json: AsJson = False) -> None:
    """List the workspaces that can be restored. They count against the disk quota."""
    client = Client.signed_in()
    page = client.list_all("/trash", WorkspaceOut)
    job_folders = client.list_all("/trash/jobs", DeletedWorkspace).items
    rows = ((each.name, age(each.deleted_at), size(each.disk_bytes), each.id) for each in page.items)
    parts = [table(["NAME", "DELETED", "SIZE", "ID"], rows)] if page.items else []
    if job_folders:
        taken = size(sum(each.disk_bytes for each in job_folders))
        parts.append(f"The files of deleted jobs take {taken}. Remove them with podbay purge --jobs.")
    for project in client.list_all("/trash/projects", ProjectOut).items:
        parts.append(f"The project {project.name} is deleted. See podbay project undelete, and purge.")
    show(page, "\n".join(parts) or "The trash is empty.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def undelete(workspace: WorkspaceName, as_json: AsJson = False) -> None:
    """Restore a workspace from the trash."""
    client = Client.signed_in()
    id, _ = _find_deleted(client, workspace)
    restored = client.post(f"/trash/{id}/restore", WorkspaceOut)
    show(restored, f"Restored {restored.name}.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def purge(
    workspace: Annotated[str | None, typer.Argument(help="Its name or id, in the trash.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Empty your trash.")] = False,
    jobs: Annotated[bool, typer.Option("--jobs", help="Remove the files of your deleted jobs.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Remove a deleted workspace for good, and free its space."""
    if [workspace is not None, everything, jobs].count(True) != 1:
        raise Invalid(
            "invalid_request", "It is not clear what to remove.", "Give a workspace, --all or --jobs."
        )
    client = Client.signed_in()
    if workspace is not None:
        id, what = _find_deleted(client, workspace)
        path = f"/trash/{id}"
    else:
        what = "the files of your deleted jobs" if jobs else "all that is in your trash"
        path = "/trash/jobs" if jobs else "/trash"
    if not yes:
        typer.confirm(f"Remove {what} for good?", abort=True, err=True)
    client.delete(path)
    show({"purged": True}, f"Removed {what} for good.", as_json)


def _find_deleted(client: Client, name_or_id: str) -> tuple[UUID, str]:
    """The id and name of a workspace in the trash.

    An id is taken on trust, since an administrator may purge what is not in their own list.
    """
    if named := find_by_name(client, "/trash", "workspace", WorkspaceOut, name_or_id):
        return named.id, named.name
    try:
        return UUID(name_or_id), name_or_id
    except ValueError:
        detail = f"The trash has no workspace called {name_or_id}."
        raise Refusal("not_found", detail, "See podbay trash.") from None
