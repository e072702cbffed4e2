"""The client's commands for a workspace as a whole: copies, resets, sharing and its history."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from podbay.cli.client import Client, Json, given
from podbay.cli.output import AsJson, age, errors, printable, show, table
from podbay.cli.workspaces import PANEL, Wait, Which, path_of, report_start, session_id_of
from workspaces.errors import Conflict, Refusal
from workspaces.wording import WHAT_SHARING_EXPOSES, size

app = typer.Typer()

POLL_SECONDS = 0.2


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
    made = client.call("POST", f"{path_of(client, workspace)}/fork", body)
    while wait and made["copying"]:
        time.sleep(POLL_SECONDS)
        made = client.call("GET", f"/workspaces/{made['id']}")
    if made["copy_problem"]:
        show(made, f"{made['name']} has only the recipe, and none of the files.", as_json)
        raise Refusal("copy_failed", printable(made["copy_problem"]), "")
    report_start(client, made, wait, as_json)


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
def share_session(
    workspace: Which,
    stop: Annotated[bool, typer.Option("--stop", help="Shut the others out again.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let the project's editors into a session that you started."""
    client = Client.signed_in()
    path = f"/sessions/{session_id_of(client, workspace)}/share"
    if stop:
        return show(client.call("DELETE", path), "Only you can enter the session now.", as_json)
    errors.print(WHAT_SHARING_EXPOSES)
    if not yes:
        typer.confirm("Share the session?", abort=True, err=True)
    return show(client.call("POST", path), "The project's editors can enter the session now.", as_json)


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
