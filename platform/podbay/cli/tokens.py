"""`podbay token`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated
from uuid import UUID

import typer

from podbay.api.schemas.accounts import IssuedToken, NewToken, TokenOut
from podbay.cli.client import Client
from podbay.cli.output import AsJson, age, show, table, timestamp

app = typer.Typer(no_args_is_help=True, help="Tokens with which scripts act as you.")


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List your tokens."""
    page = Client.signed_in().list_all("/tokens", TokenOut)
    rows = (
        (
            each.name,
            "read" if each.read_only else "write",
            each.project,
            timestamp(each.expires_at),
            age(each.used_at),
            each.id,
        )
        for each in page.items
    )
    show(page, table(["NAME", "MAY", "PROJECT", "EXPIRES", "USED", "ID"], rows), as_json)


@app.command()
def create(
    name: str,
    days: Annotated[int | None, typer.Option(min=1, max=3650, help="After which it expires.")] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="It changes nothing, and enters no session.")
    ] = False,
    project: Annotated[str | None, typer.Option(help="The one project that it may reach.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print it this once."""
    expires_at = datetime.now(UTC) + timedelta(days=days) if days else None
    body = NewToken(name=name, expires_at=expires_at, read_only=read_only, project=project)
    issued = Client.signed_in().post("/tokens", IssuedToken, body)
    show(issued, issued.token or "", as_json)


@app.command()
def revoke(id: UUID, as_json: AsJson = False) -> None:
    """Revoke a token. Connections that were opened with it close within seconds."""
    Client.signed_in().delete(f"/tokens/{id}")
    show({"id": id, "revoked": True}, "Revoked the token.", as_json)
