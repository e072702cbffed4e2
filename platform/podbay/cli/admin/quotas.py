"""`podbay admin projects`, and the quota options that people and projects share."""

from typing import Annotated

import typer

from podbay.api.schemas.accounts import Amounts, QuotaChange, QuotaOut
from podbay.api.schemas.admin import AdminProjectOut, NewOwner
from podbay.cli.admin.common import admin_api, command_group, find_id, read_amount, read_gib, show_table
from podbay.cli.options import Project
from podbay.cli.output import AsJson, show, table
from workspaces.wording import size

app = command_group("Projects and their quotas.")

Amount = Annotated[str | None, typer.Option(metavar="N|default")]

_TITLES = {
    "ipus": "IPUs at once",
    "ipu_hours": "IPU-hours a week",
    "workspaces": "Workspaces",
    "disk_bytes": "Disk",
}


@app.command("list")
def list_projects(search: str | None = None, as_json: AsJson = False) -> None:
    """List the projects and their quotas."""

    def row(project: AdminProjectOut) -> list[object]:
        return [project.id, *(_amount(project.quota, name) for name in _TITLES), project.name]

    headings = ["ID", "IPUS", "IPU-HOURS", "WORKSPACES", "DISK", "NAME"]
    show_table(admin_api().list_all("/projects", AdminProjectOut, search=search), headings, row, as_json)


@app.command()
def set_owner(project: Project, username: str, as_json: AsJson = False) -> None:
    """Give an owner to a project that has none who can sign in."""
    path = f"/projects/{find_id('project', project)}/owner"
    owned = admin_api().call("PUT", path, AdminProjectOut, NewOwner(username=username))
    show(owned, f"{username} owns {owned.name}.", as_json)


@app.command()
def quota(
    project: Annotated[str, typer.Argument(help="Its name or id.")],
    ipus: Amount = None,
    ipu_hours: Amount = None,
    workspaces: Amount = None,
    disk_gib: Amount = None,
    as_json: AsJson = False,
) -> None:
    """Show a project's quota, or change it. By default it has no limit."""
    show_or_change(f"/projects/{find_id('project', project)}", ipus, ipu_hours, workspaces, disk_gib, as_json)


def show_or_change(
    holder: str, ipus: str | None, hours: str | None, workspaces: str | None, disk: str | None, as_json: bool
) -> None:
    """Apply any options to the quota of the person or project at the path `holder`, and print it."""
    options = (
        ("ipus", "--ipus", ipus, read_amount),
        ("ipu_hours", "--ipu-hours", hours, read_amount),
        ("workspaces", "--workspaces", workspaces, read_amount),
        ("disk_bytes", "--disk-gib", disk, read_gib),
    )
    changes: dict[str, float | None] = {}
    for field, option, text, read in options:
        if text is not None:
            changes[field] = None if text == "default" else read(text, option)
    if changes:
        quota = admin_api().call("PATCH", f"{holder}/quota", QuotaOut, QuotaChange.model_validate(changes))
    else:
        quota = admin_api().get(f"{holder}/quota", QuotaOut)
    rows = (
        [title, _amount(quota.usage, name), _amount(quota.limits, name)] for name, title in _TITLES.items()
    )
    show(quota, table(["QUOTA", "USED", "LIMIT"], rows), as_json)


def _amount(amounts: Amounts, name: str) -> str:
    amount = getattr(amounts, name)
    if amount is None:
        return "none"
    return size(amount) if name == "disk_bytes" else f"{round(amount, 2):.12g}"
