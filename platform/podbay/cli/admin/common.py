"""What the administrators' commands share."""

import math
from collections.abc import Callable, Iterable
from typing import Annotated, Any
from uuid import UUID

import typer

from podbay.cli.client import Client, Json
from podbay.cli.output import show, table
from workspaces.errors import Conflict, Invalid, Refusal
from workspaces.wording import GIB

Reason = Annotated[str | None, typer.Option(help="One line, which the sessions' owners see.")]
Limit = Annotated[int, typer.Option(min=1, max=500, help="How many to list, newest first.")]
Offset = Annotated[int, typer.Option(min=0, help="How many to skip.")]


def group(help_text: str) -> typer.Typer:
    return typer.Typer(no_args_is_help=True, help=help_text)


def call(method: str, path: str, body: Json | None = None, **query: object) -> Any:
    return Client.signed_in().call(method, f"/admin{path}", body, **query)


def list_all(path: str, **query: object) -> Json:
    return Client.signed_in().list_all(f"/admin{path}", **query)


def show_table(
    page: Json, headings: list[str], row: Callable[[Json], Iterable[object]], as_json: bool
) -> None:
    listing = table(headings, map(row, page["items"]))
    if len(page["items"]) < page["count"]:
        listing += f"\n{len(page['items'])} of {page['count']}; see --limit and --offset."
    show(page, listing, as_json)


def id_of(what: str, name_or_id: str) -> str:
    """Of the project or workspace that has this name or id."""
    named = [
        each["id"] for each in list_all(f"/{what}s", search=name_or_id)["items"] if each["name"] == name_or_id
    ]
    if len(named) > 1:
        raise Conflict(
            "ambiguous_name", f"Several {what}s have that name: {', '.join(named)}.", "Give the id."
        )
    try:
        return named[0] if named else str(UUID(name_or_id))
    except ValueError:
        raise Refusal(
            "not_found", f"There is no {what} called {name_or_id}.", f"See podbay admin {what}s list."
        ) from None


def read_amount(text: str, option: str) -> float:
    try:
        if math.isfinite(amount := float(text)) and abs(amount) < 1e15:
            return int(amount) if amount.is_integer() else amount
    except ValueError:
        pass
    raise Invalid("invalid_amount", f"{option} is not given a usable number.", "Write one such as 4 or 0.5.")


def gib_as_bytes(text: str, option: str) -> int:
    return round(read_amount(text, option) * GIB)


def short_time(moment: str | None) -> str:
    return f"{moment[:19]}Z" if moment else ""
