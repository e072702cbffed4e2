import time
from typing import Annotated

import typer

from podbay.cli.admin.common import Limit, Offset, call, group, id_of, list_all, short_time, show_table
from podbay.cli.client import Json
from podbay.cli.output import AsJson, printable, show
from workspaces.errors import Refusal
from workspaces.wording import size

app = group("Where workspaces' files are.")

POLL_SECONDS = 0.5


@app.command("list")
def list_workspaces(
    user: str | None = None, storage_pool: str | None = None, as_json: AsJson = False
) -> None:
    """List everybody's workspaces."""

    def row(each: Json) -> list[object]:
        return [each["id"], each["owner"], each["storage_pool"], size(each["disk_bytes"]), each["name"]]

    page = list_all("/workspaces", user=user, storage_pool=storage_pool)
    show_table(page, ["ID", "OWNER", "STORAGE POOL", "DISK", "NAME"], row, as_json)


@app.command()
def trash(user: str | None = None, as_json: AsJson = False) -> None:
    """List everybody's trash, the largest first. podbay purge ID removes one for good."""

    def row(each: Json) -> list[object]:
        return [
            each["id"],
            each["owner"],
            short_time(each["deleted_at"]),
            size(each["disk_bytes"]),
            each["name"],
        ]

    show_table(list_all("/trash", user=user), ["ID", "OWNER", "DELETED", "DISK", "NAME"], row, as_json)


@app.command()
def move(
    workspace: Annotated[str, typer.Argument(help="Its name or id.")],
    storage_pool: str,
    wait: Annotated[bool, typer.Option(help="Follow the move until it has ended.")] = True,
    as_json: AsJson = False,
) -> None:
    """Move a stopped workspace to another storage pool."""
    moving = call("POST", f"/workspaces/{id_of('workspace', workspace)}/move", {"storage_pool": storage_pool})
    while wait and not moving["ended_at"]:
        time.sleep(POLL_SECONDS)
        moving = call("GET", f"/moves/{moving['id']}")
    if moving["state"] == "failed":
        show(moving, "The move failed.", as_json)
        raise Refusal("move_failed", printable(moving["message"]), "")
    show(moving, f"The move to {storage_pool} is {moving['state']}. {moving['message']}".strip(), as_json)


@app.command()
def moves(limit: Limit = 100, offset: Offset = 0, as_json: AsJson = False) -> None:
    """List the moves."""

    def row(each: Json) -> list[object]:
        facts = [each[name] for name in ("workspace_id", "from_pool", "to_pool", "state", "message")]
        return [short_time(each["created_at"]), *facts]

    page = call("GET", "/moves", limit=limit, offset=offset)
    show_table(page, ["STARTED", "WORKSPACE", "FROM", "TO", "STATE", "MESSAGE"], row, as_json)
