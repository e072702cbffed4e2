"""Commands that copy a whole workspace: as a fork, an archive or a launch link."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from podbay.api.schemas.workspaces import ForkOptions, WorkspaceOut
from podbay.cli.client import Client
from podbay.cli.lookup import find_workspace, workspace_path
from podbay.cli.options import WORKSPACES_PANEL, Start, Wait, WorkspaceName
from podbay.cli.output import AsJson, printable, show
from podbay.cli.progress import report_start
from workspaces.errors import Conflict, Refusal
from workspaces.wording import size

app = typer.Typer()

POLL_SECONDS = 0.2


@app.command(rich_help_panel=WORKSPACES_PANEL)
def fork(
    workspace: WorkspaceName,
    name: Annotated[str | None, typer.Argument(help="The fork's name.")] = None,
    project: Annotated[str | None, typer.Option(help="The project's name or id.")] = None,
    start: Start = True,
    wait: Wait = True,
    as_json: AsJson = False,
) -> None:
    """Copy a workspace, with its files and packages. It exits with 1 if the copy fails."""
    client = Client.signed_in()
    options = ForkOptions(name=name, project=project, start=start)
    forked = client.post(f"{workspace_path(client, workspace)}/fork", WorkspaceOut, options)
    while wait and forked.copying:
        time.sleep(POLL_SECONDS)
        forked = client.get(f"/workspaces/{forked.id}", WorkspaceOut)
    if forked.copy_problem:
        show(forked, f"{forked.name} has only the recipe, and none of the files.", as_json)
        raise Refusal("copy_failed", printable(forked.copy_problem), "")
    report_start(client, forked, wait=wait, as_json=as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def download(
    workspace: WorkspaceName,
    file: Annotated[Path, typer.Argument(help="Such as work.tar.gz. It must not exist yet.")],
    as_json: AsJson = False,
) -> None:
    """Save a workspace's files as a gzipped tar."""
    client = Client.signed_in()
    path = f"{workspace_path(client, workspace)}/archive"
    if os.path.lexists(file):
        raise Conflict("file_exists", f"{file} already exists.", "Choose another name.")
    partial = file.with_name(f".{file.name}.partial")
    try:
        with partial.open("wb") as content:
            client.download(path, content)
        partial.rename(file)
    finally:
        partial.unlink(missing_ok=True)
    length = file.stat().st_size
    show({"file": str(file), "bytes": length}, f"Saved {file}, {size(length)}.", as_json)


@app.command(rich_help_panel=WORKSPACES_PANEL)
def share(
    workspace: WorkspaceName,
    for_class: Annotated[
        bool, typer.Option("--class", help="Print the link that gives each member a copy in its project.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a launch link and a README badge for a workspace's recipe."""
    found = find_workspace(Client.signed_in(), workspace)
    links = {"launch_url": found.launch_url, "launch_badge": found.launch_badge}
    if for_class:
        links = {"class_url": found.class_url}
    show(links, "\n".join(links.values()), as_json)
