"""`podbay reservation`, and `podbay availability`."""

from typing import Annotated
from uuid import UUID

import typer

from podbay.api.schemas.reservations import (
    Availability,
    MaintenanceOut,
    NewReservation,
    OfferOut,
    ReservationOut,
)
from podbay.cli.client import Client
from podbay.cli.options import WORKSPACES_PANEL, InProject, Length, Moment, Project, period_in
from podbay.cli.output import AsJson, show, table, timestamp
from workspaces.wording import counted, duration

app = typer.Typer()
reservations = typer.Typer(no_args_is_help=True, help="Keep IPUs for a project's sessions for a time.")


@app.command(rich_help_panel=WORKSPACES_PANEL)
def availability(project: InProject = None, as_json: AsJson = False) -> None:
    """Show the free IPUs, the wait for each machine type, and the maintenance ahead."""
    client = Client.signed_in()
    found = client.get("/availability", Availability, project=project)
    rows = (
        (each.machine_type, duration(each.cut_to_seconds or each.most_seconds), _wait(each))
        for each in found.machine_types
    )
    lines = [
        f"{found.ipus_free} of {found.ipus_total} IPUs are free.",
        table(["MACHINE", "UP TO", "STARTS"], rows),
    ]
    for each in client.list_all("/maintenance", MaintenanceOut).items:
        period = f"from {timestamp(each.starts_at)} to {timestamp(each.ends_at)}"
        lines.append(f"Closed {period}: {', '.join(each.hosts)}. {each.reason}".strip())
    show(found, "\n".join(lines), as_json)


@reservations.command("list")
def list_reservations(
    past: Annotated[bool, typer.Option("--past", help="Also those that are over.")] = False,
    as_json: AsJson = False,
) -> None:
    """List your projects' reservations, or as an administrator everybody's."""
    page = Client.signed_in().list_all("/reservations", ReservationOut, past=past)
    rows = (
        (
            each.project_name,
            each.ipus,
            timestamp(each.starts_at),
            timestamp(each.ends_at),
            each.state,
            each.id,
        )
        for each in page.items
    )
    show(page, table(["PROJECT", "IPUS", "STARTS", "ENDS", "STATE", "ID"], rows), as_json)


@reservations.command()
def create(project: Project, ipus: int, start: Moment, length: Length, as_json: AsJson = False) -> None:
    """Ask for IPUs. An administrator's reservation is granted at once."""
    starts_at, ends_at = period_in(start, length)
    body = NewReservation(project=project, ipus=ipus, starts_at=starts_at, ends_at=ends_at)
    show_reservation(Client.signed_in().post("/reservations", ReservationOut, body), as_json)


@reservations.command()
def cancel(id: UUID, as_json: AsJson = False) -> None:
    """Cancel a reservation or a request. Sessions that have its IPUs run on."""
    Client.signed_in().delete(f"/reservations/{id}")
    show({"id": id, "cancelled": True}, "Cancelled the reservation.", as_json)


def show_reservation(reservation: ReservationOut, as_json: bool) -> None:
    """Print one reservation and its state."""
    what = f"{counted(reservation.ipus, 'IPU')} for {reservation.project_name}"
    period = f"from {timestamp(reservation.starts_at)} to {timestamp(reservation.ends_at)}"
    show(reservation, f"{reservation.state.capitalize()}: {what} {period}.", as_json)


def _wait(offer: OfferOut) -> str:
    if offer.problem or offer.wait_seconds is None:
        return offer.problem or "not known"
    return f"within {duration(offer.wait_seconds)}" if offer.wait_seconds else "now"
