"""The client's commands for a workspace as a whole: copies, resets, the trash and its history."""

import os
from pathlib import Path
from typing import Annotated

import typer

from podbay.cli.client import Client, Json, given
from podbay.cli.output import AsJson, age, show, table
from podbay.cli.workspaces import PANEL, Wait, Which, path_of, report_start
from workspaces.errors import Conflict, Refusal
from workspaces.wording import size

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def fork(
    workspace: Which,
    name: Annotated[str | None, typer.Argument(help="The fork's name.")] = None,
    project: Annotated[str | None, typer.Option(help="Its name or id.")] = None,
    start: Annotated[bool, typer.Option(help="Start it too.")] = True,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Copy a workspace, with its files and packages."""
    client = Client.signed_in()
    body = given(name=name, project=project, start=start)
    report_start(client, client.call("POST", f"{path_of(client, workspace)}/fork", body), wait, as_json)


@app.command(rich_help_panel=PANEL)
def download(
    workspace: Which,
    file: Annotated[Path, typer.Argument(help="Such as work.tar.gz. It must not exist yet.")],
    as_json: AsJson = False,
) -> None:
    """Save a workspace's files as a gzipped tar."""
    client = Client.signed_in()
    path = f"{path_of(client, workspace)}/archive"
    if os.path.lexists(file):
        raise Conflict("file_exists", f"{file} already exists.", "Choose another name.")
    draft = file.with_name(f".{file.name}.partial")
    try:
        with draft.open("wb") as content:
            client.download(path, content)
        draft.rename(file)
    finally:
        draft.unlink(missing_ok=True)
    length = file.stat().st_size
    show({"file": str(file), "bytes": length}, f"Saved {file}, {size(length)}.", as_json)


@app.command(rich_help_panel=PANEL)
def share(workspace: Which, as_json: AsJson = False) -> None:
    """Print a launch link and a README badge for a workspace's recipe."""
    found = Client.signed_in().workspace(workspace)
    links = {name: found[name] for name in ("launch_url", "launch_badge")}
    show(links, "\n".join(links.values()), as_json)


@app.command(rich_help_panel=PANEL)
def reset_environment(workspace: Which, as_json: AsJson = False) -> None:
    """Have the next start remove a workspace's packages and install its recipe's afresh."""
    client = Client.signed_in()
    found = client.call("POST", f"{path_of(client, workspace)}/reset-environment")
    show(found, f"The next start of {found['name']} resets its packages. Its files stay.", as_json)


@app.command(rich_help_panel=PANEL)
def upgrade_image(workspace: Which, as_json: AsJson = False) -> None:
    """Have the next start take the newest version of a workspace's image."""
    client = Client.signed_in()
    found = client.call("POST", f"{path_of(client, workspace)}/upgrade-image")
    show(found, f"The next start of {found['name']} takes the newest {found['image']}.", as_json)


@app.command(rich_help_panel=PANEL)
def trash(as_json: AsJson = False) -> None:
    """List the workspaces that can be restored."""
    page = Client.signed_in().list_all("/trash")
    rows = (
        (each["name"], age(each["deleted_at"]), size(each["disk_bytes"]), each["id"])
        for each in page["items"]
    )
    show(
        page,
        table(["NAME", "DELETED", "SIZE", "ID"], rows) if page["items"] else "The trash is empty.",
        as_json,
    )


@app.command(rich_help_panel=PANEL)
def undelete(workspace: Which, as_json: AsJson = False) -> None:
    """Restore a workspace from the trash."""
    client = Client.signed_in()
    by_id = (each for each in client.list_all("/trash")["items"] if each["id"] == workspace)
    if not (found := next(by_id, None) or client.named("/trash", "workspace", workspace)):
        raise Refusal("not_found", f"The trash has no workspace called {workspace}.", "See podbay trash.")
    show(client.call("POST", f"/trash/{found['id']}/restore"), f"Restored {found['name']}.", as_json)


@app.command(rich_help_panel=PANEL)
def sessions(workspace: Which, as_json: AsJson = False) -> None:
    """List a workspace's sessions, with why each ended."""
    client = Client.signed_in()
    page = client.list_all(f"{path_of(client, workspace)}/sessions")
    rows = (
        (age(each["created_at"]), each["state"], each["machine_type"], each["message"])
        for each in page["items"]
    )
    show(page, table(["AGE", "STATE", "MACHINE", "MESSAGE"], rows), as_json)


@app.command(rich_help_panel=PANEL)
def usage(workspace: Which, as_json: AsJson = False) -> None:
    """Print what a workspace's latest session used, over time."""
    client = Client.signed_in()
    session = client.workspace(workspace)["session"]
    page: Json = client.list_all(f"/sessions/{session['id']}/usage") if session else {"items": [], "count": 0}
    rows = (
        (
            each["at"][:19] + "Z",
            each["cores"],
            size(each["memory_bytes"]),
            size(each["disk_bytes"]),
            each["ipus_attached"],
        )
        for each in page["items"]
    )
    show(page, table(["AT", "CORES", "MEMORY", "DISK", "IPUS"], rows), as_json)


@app.command(rich_help_panel=PANEL)
def templates(as_json: AsJson = False) -> None:
    """List the gallery, from which podbay create --template starts."""
    page = Client.signed_in().list_all("/templates")
    rows = ((each["slug"], each["machine_type"], each["image"], each["title"]) for each in page["items"])
    show(page, table(["TEMPLATE", "MACHINE", "IMAGE", "TITLE"], rows), as_json)
