"""`podbay files`."""

import sys
from typing import Annotated
from urllib.parse import quote

import typer

from podbay.api.schemas.workspaces import FolderOut
from podbay.cli.client import Client
from podbay.cli.lookup import workspace_path
from podbay.cli.options import WORKSPACES_PANEL, WorkspaceName
from podbay.cli.output import AsJson, printable, show, table, timestamp
from workspaces.wording import size

app = typer.Typer()


@app.command(rich_help_panel=WORKSPACES_PANEL)
def files(
    workspace: WorkspaceName,
    path: Annotated[str, typer.Argument(help="Of a folder or a file, from the top of the workspace.")] = "",
    as_json: AsJson = False,
) -> None:
    """List a folder of a workspace, or print a file. It needs no session."""
    client = Client.signed_in()
    show_path(client, workspace_path(client, workspace), path.removeprefix("/notebooks"), as_json)


def show_path(client: Client, owner_path: str, path: str, as_json: bool) -> None:
    """List a folder, or print a file, of the workspace or the worker at `owner_path` in the API."""
    below = quote(path.strip("/")).replace(".", "%2E")
    with client.fetch(f"{owner_path}/files/{below}".rstrip("/")) as response:
        if "json" in response.headers["Content-Type"]:
            _show_folder(FolderOut.model_validate_json(response.read()), as_json)
        elif sys.stdout.isatty():  # which somebody else's file must not drive
            sys.stdout.writelines(map(printable, response.iter_text()))
        else:
            sys.stdout.buffer.writelines(response.iter_bytes())


def _show_folder(folder: FolderOut, as_json: bool) -> None:
    rows = (
        (
            each.type,
            size(each.size_bytes) if each.type == "file" else "",
            timestamp(each.modified_at),
            each.name,
        )
        for each in folder.items
    )
    more = f"\n{len(folder.items)} of {folder.count}." if folder.count > len(folder.items) else ""
    show(folder, table(["TYPE", "SIZE", "MODIFIED", "NAME"], rows) + more, as_json)
