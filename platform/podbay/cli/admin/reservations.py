"""`podbay admin reservations` and `podbay admin maintenance`."""

from typing import Annotated
from uuid import UUID

import typer

from podbay.api.schemas.reservations import MaintenanceOut, NewMaintenance, ReservationOut
from podbay.cli.admin.common import admin_api, command_group, show_table
from podbay.cli.client import Client
from podbay.cli.options import Length, Moment, period_in
from podbay.cli.output import AsJson, show, timestamp
from podbay.cli.reservations import show_reservation

reservations = command_group("Decide on requests. podbay reservation list shows them.")
maintenance = command_group("Close hosts for a time that is known ahead.")


@reservations.command()
def grant(id: UUID, as_json: AsJson = False) -> None:
    """Grant a request."""
    show_reservation(admin_api().post(f"/reservations/{id}/grant", ReservationOut), as_json)


@reservations.command()
def decline(id: UUID, as_json: AsJson = False) -> None:
    """Turn a request down."""
    show_reservation(admin_api().post(f"/reservations/{id}/decline", ReservationOut), as_json)


@maintenance.command("list")
def list_maintenance(as_json: AsJson = False) -> None:
    """List the maintenance ahead."""

    def row(each: MaintenanceOut) -> list[object]:
        return [
            timestamp(each.starts_at),
            timestamp(each.ends_at),
            ",".join(each.hosts),
            each.id,
            each.reason,
        ]

    page = Client.signed_in().list_all("/maintenance", MaintenanceOut)
    show_table(page, ["STARTS", "ENDS", "HOSTS", "ID", "REASON"], row, as_json)


@maintenance.command()
def schedule(
    start: Moment,
    length: Length,
    hosts: Annotated[
        list[str] | None, typer.Option("--host", help="May be repeated; by default all.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="One line, which everybody sees.")] = None,
    as_json: AsJson = False,
) -> None:
    """Close hosts. No session is given time in that window."""
    starts_at, ends_at = period_in(start, length)
    body = NewMaintenance(starts_at=starts_at, ends_at=ends_at, hosts=hosts or None, reason=reason)
    made = admin_api().post("/maintenance", MaintenanceOut, body)
    show(
        made, f"Closed from {timestamp(starts_at)} to {timestamp(ends_at)}: {', '.join(made.hosts)}.", as_json
    )


@maintenance.command()
def cancel(id: UUID, as_json: AsJson = False) -> None:
    """Call maintenance off, or end it early."""
    admin_api().delete(f"/maintenance/{id}")
    show({"id": id, "cancelled": True}, "Cancelled the maintenance.", as_json)
