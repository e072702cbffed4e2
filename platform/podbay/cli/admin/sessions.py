"""`podbay admin sessions`."""

from typing import Annotated
from uuid import UUID

import typer

from podbay.api.schemas.admin import AdminSessionOut, Reason
from podbay.cli.admin.common import (
    Limit,
    Offset,
    OfUser,
    OnHost,
    ReasonText,
    admin_api,
    command_group,
    show_table,
)
from podbay.cli.output import AsJson, show, time_until

app = command_group("Everybody's sessions.")


@app.command("list")
def list_sessions(
    state: Annotated[str | None, typer.Option(help="live, or a state such as queued.")] = None,
    user: OfUser = None,
    host: OnHost = None,
    limit: Limit = 100,
    offset: Offset = 0,
    as_json: AsJson = False,
) -> None:
    """List sessions."""

    def row(session: AdminSessionOut) -> list[object]:
        left = time_until(session.deadline) if session.state == "running" else ""
        facts = [session.id, session.user, session.state, session.machine_type, session.host]
        return [*facts, left, session.workspace_name]

    page = admin_api().list_page(
        "/sessions", AdminSessionOut, state=state, user=user, host=host, limit=limit, offset=offset
    )
    show_table(page, ["ID", "USER", "STATE", "MACHINE", "HOST", "TIME LEFT", "WORKSPACE"], row, as_json)


@app.command()
def stop(id: UUID, reason: ReasonText = None, as_json: AsJson = False) -> None:
    """Stop a session, or take it out of the queue."""
    session = admin_api().post(f"/sessions/{id}/stop", AdminSessionOut, Reason(reason=reason))
    show(session, f"{session.workspace_name} of {session.user} is {session.state}.", as_json)
