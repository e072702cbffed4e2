from typing import Annotated

import typer

from podbay.cli.admin.common import call, gib_as_bytes, group, id_of, list_all, read_amount, show_table
from podbay.cli.client import Json
from podbay.cli.output import AsJson, show, table
from workspaces.wording import size

app = group("Projects and their quotas.")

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

    def row(project: Json) -> list[object]:
        return [project["id"], *(_amount(project["quota"], name) for name in _TITLES), project["name"]]

    headings = ["ID", "IPUS", "IPU-HOURS", "WORKSPACES", "DISK", "NAME"]
    show_table(list_all("/projects", search=search), headings, row, as_json)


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
    show_or_change(f"/projects/{id_of('project', project)}", ipus, ipu_hours, workspaces, disk_gib, as_json)


def show_or_change(
    holder: str, ipus: str | None, hours: str | None, workspaces: str | None, disk: str | None, as_json: bool
) -> None:
    options = (
        ("ipus", "--ipus", ipus, read_amount),
        ("ipu_hours", "--ipu-hours", hours, read_amount),
        ("workspaces", "--workspaces", workspaces, read_amount),
        ("disk_bytes", "--disk-gib", disk, gib_as_bytes),
    )
    changes = {
        field: None if text == "default" else read(text, option)
        for field, option, text, read in options
        if text is not None
    }
    standing = call("PATCH", f"{holder}/quota", changes) if changes else call("GET", f"{holder}/quota")
    rows = (
        [title, _amount(standing["usage"], name), _amount(standing["limits"], name)]
        for name, title in _TITLES.items()
    )
    show(standing, table(["QUOTA", "USED", "LIMIT"], rows), as_json)


def _amount(amounts: Json, name: str) -> str:
    if amounts[name] is None:
        return "none"
    return size(amounts[name]) if name == "disk_bytes" else f"{round(amounts[name], 2):.12g}"
