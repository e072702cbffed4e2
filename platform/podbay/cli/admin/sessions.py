from typing import Annotated
from uuid import UUID

import typer

from podbay.cli.admin.common import Limit, Offset, Reason, call, group, show_table
from podbay.cli.client import Json, given
from podbay.cli.output import AsJson, show, time_until

app = group("Everybody's sessions.")


@app.command("list")
def list_sessions(
    state: Annotated[str | None, typer.Option(help="live, or a state such as queued.")] = None,
    user: str | None = None,
    host: str | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
    as_json: AsJson = False,
) -> None:
    """List sessions."""

    def row(session: Json) -> list[object]:
        left = time_until(session["deadline"]) if session["state"] == "running" else ""
        facts = [session[name] for name in ("id", "user", "state", "machine_type", "host")]
        return [*facts, left, session["workspace_name"]]

    page = call("GET", "/sessions", state=state, user=user, host=host, limit=limit, offset=offset)
    show_table(page, ["ID", "USER", "STATE", "MACHINE", "HOST", "TIME LEFT", "WORKSPACE"], row, as_json)


@app.command()
def stop(id: UUID, reason: Reason = None, as_json: AsJson = False) -> None:
    """Stop a session, or take it out of the queue."""
    session = call("POST", f"/sessions/{id}/stop", given(reason=reason))
    show(session, f"{session['workspace_name']} of {session['user']} is {session['state']}.", as_json)
