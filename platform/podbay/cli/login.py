"""`podbay login`."""

import sys
from typing import Annotated

import typer

from podbay.api.schemas.accounts import Me
from podbay.cli.client import DEFAULT_URL, Client
from podbay.cli.options import WORKSPACES_PANEL
from podbay.cli.output import AsJson, show

app = typer.Typer()


@app.command(rich_help_panel=WORKSPACES_PANEL)
def login(
    url: Annotated[str, typer.Argument(envvar="PODBAY_URL", help="The console's address.")] = DEFAULT_URL,
    token: Annotated[
        str | None, typer.Option(envvar="PODBAY_TOKEN", help="Asked for, or read from a pipe, if left out.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remember a server and a personal token."""
    if token is None:
        prompt = f"Token (make one at {url.rstrip('/')}/account/)"
        token = typer.prompt(prompt, hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()
    client = Client(url, token)
    me = client.get("/me", Me)
    client.remember()
    show(me, f"Signed in to {client.url} as {me.username}.", as_json)
