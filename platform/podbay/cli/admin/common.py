"""What the administrators' commands share."""

import math
from collections.abc import Callable, Iterable
from typing import Annotated, Literal
from uuid import UUID

import typer

from podbay.api.schemas.admin import AdminProjectOut, StoredWorkspace
from podbay.api.schemas.base import Page
from podbay.cli.client import A, Client
from podbay.cli.lookup import refuse_ambiguous_name
from podbay.cli.output import show, table
from workspaces.errors import Invalid, Refusal
from workspaces.wording import GIB

MAX_AMOUNT = 1e15

ReasonText = Annotated[str | None, typer.Option(help="One line, which the sessions' owners see.")]
Limit = Annotated[int, typer.Option(min=1, max=500, help="How many to list, newest first.")]
Offset = Annotated[int, typer.Option(min=0, help="How many to skip.")]
OfUser = Annotated[str | None, typer.Option(help="Only this person's.")]
OnHost = Annotated[str | None, typer.Option(help="Only this host's.")]


def command_group(help_text: str) -> typer.Typer:
    """Make a group of subcommands, such as `podbay admin hosts`."""
    return typer.Typer(no_args_is_help=True, help=help_text)


def admin_api() -> Client:
    """Make a client whose paths start at /api/v1/admin."""
    client = Client.signed_in()
    client.base_path += "/admin"
    return client


def show_table(
    page: Page[A], headings: list[str], row: Callable[[A], Iterable[object]], as_json: bool
) -> None:
    """Print a page of a list as a table, and say so if there is more."""
    listing = table(headings, map(row, page.items))
    if len(page.items) < page.count:
        listing += f"\n{len(page.items)} of {page.count}; see --limit and --offset."
    show(page, listing, as_json)


def find_id(kind: Literal["project", "workspace"], name_or_id: str) -> UUID:
    """Find the id of anybody's project or workspace that has this name or id."""
    candidates: Iterable[AdminProjectOut | StoredWorkspace]
    if kind == "project":
        candidates = admin_api().list_all("/projects", AdminProjectOut, search=name_or_id).items
    else:
        candidates = admin_api().list_all("/workspaces", StoredWorkspace, search=name_or_id).items
    ids = [each.id for each in candidates if each.name == name_or_id]
    refuse_ambiguous_name(kind, ids)
    try:
        return ids[0] if ids else UUID(name_or_id)
    except ValueError:
        raise Refusal(
            "not_found", f"There is no {kind} called {name_or_id}.", f"See podbay admin {kind}s list."
        ) from None


def read_amount(text: str, option: str) -> float:
    """Read an option's number. A whole one becomes an int, as the API's counts must be."""
    try:
        amount = float(text)
    except ValueError:
        amount = math.nan
    if math.isnan(amount) or abs(amount) >= MAX_AMOUNT:
        raise Invalid(
            "invalid_amount", f"{option} is not given a usable number.", "Write one such as 4 or 0.5."
        )
    return int(amount) if amount.is_integer() else amount


def read_gib(text: str, option: str) -> int:
    """Read an option's GiB as bytes."""
    return round(read_amount(text, option) * GIB)
