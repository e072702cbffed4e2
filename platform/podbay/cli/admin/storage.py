"""`podbay admin workspaces`."""

import time
from typing import Annotated

import typer

from podbay.api.schemas.admin import DeletedWorkspace, MoveOut, NewMove, StoredWorkspace
from podbay.cli.admin.common import Limit, Offset, OfUser, admin_api, command_group, find_id, show_table
from podbay.cli.output import AsJson, printable, show, timestamp
from workspaces.errors import Refusal
from workspaces.wording import size

app = command_group("Where workspaces' files are.")

POLL_SECONDS = 0.5


@app.command("list")
def list_workspaces(user: OfUser = None, storage_pool: str | None = None, as_json: AsJson = False) -> None:
    """List everybody's workspaces."""

    def row(each: StoredWorkspace) -> list[object]:
        return [each.id, each.owner, each.storage_pool, size(each.disk_bytes), each.name]

    page = admin_api().list_all("/workspaces", StoredWorkspace, user=user, storage_pool=storage_pool)
    show_table(page, ["ID", "OWNER", "STORAGE POOL", "DISK", "NAME"], row, as_json)


@app.command()
def trash(user: OfUser = None, as_json: AsJson = False) -> None:
    """List everybody's trash, the largest first. podbay purge ID removes one for good."""

    def row(each: DeletedWorkspace) -> list[object]:
        return [
            each.id,
            each.owner,
            timestamp(each.deleted_at),
            size(each.disk_bytes),
            each.name,
        ]

    show_table(
        admin_api().list_all("/trash", DeletedWorkspace, user=user),
        ["ID", "OWNER", "DELETED", "DISK", "NAME"],
        row,
        as_json,
    )


@app.command()
def move(
    workspace: Annotated[str, typer.Argument(help="Its name or id.")],
    storage_pool: str,
    wait: Annotated[bool, typer.Option(help="Follow the move until it has ended.")] = True,
    as_json: AsJson = False,
) -> None:
    """Move a stopped workspace to another storage pool."""
    moving = admin_api().post(
        f"/workspaces/{find_id('workspace', workspace)}/move", MoveOut, NewMove(storage_pool=storage_pool)
    )
    while wait and not moving.ended_at:
        time.sleep(POLL_SECONDS)
        moving = admin_api().get(f"/moves/{moving.id}", MoveOut)
    if moving.state == "failed":
        show(moving, "The move failed.", as_json)
        raise Refusal("move_failed", printable(moving.message), "")
    show(moving, f"The move to {storage_pool} is {moving.state}. {moving.message}".strip(), as_json)


@app.command()
def moves(limit: Limit = 100, offset: Offset = 0, as_json: AsJson = False) -> None:
    """List the moves."""

    def row(each: MoveOut) -> list[object]:
        facts = [each.workspace_id, each.from_pool, each.to_pool, each.state, each.message]
        return [timestamp(each.created_at), *facts]

    page = admin_api().list_page("/moves", MoveOut, limit=limit, offset=offset)
    show_table(page, ["STARTED", "WORKSPACE", "FROM", "TO", "STATE", "MESSAGE"], row, as_json)
