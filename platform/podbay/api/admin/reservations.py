"""Administrators' routes for deciding on reservations, and for maintenance."""

from ninja import Router, Status

from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import find
from podbay.api.routes.reservations import get_reservation
from podbay.api.schemas.reservations import MaintenanceOut, NewMaintenance
from podbay.api.serializers import ReservationOut
from workspaces.models import Maintenance, Reservation
from workspaces.reservations import actions as reservations
from workspaces.reservations import maintenance

router = Router(tags=["Administration: reservations and maintenance"])


@router.post("/reservations/{id}/grant", response=ReservationOut)
def grant_reservation(request: Request, id: str) -> Reservation:
    """Grant a request. If it no longer fits, it is refused with the earliest start that does."""
    reservations.grant(get_reservation(request, id), actor=request.auth)
    return get_reservation(request, id)


@router.post("/reservations/{id}/decline", response=ReservationOut)
def decline_reservation(request: Request, id: str) -> Reservation:
    reservations.decline(get_reservation(request, id), actor=request.auth)
    return get_reservation(request, id)


@router.post("/maintenance", response={201: MaintenanceOut}, openapi_extra=idempotency.DOCUMENTED)
def schedule_maintenance(request: Request, body: NewMaintenance) -> Status[Maintenance]:
    """Close hosts for a time. One that would break a promise is refused, with the earliest that fits."""
    id = idempotency.once(request, lambda: maintenance.schedule(actor=request.auth, **body.given()).id)
    return Status(201, find(Maintenance.objects.all(), id, "maintenance"))


@router.delete("/maintenance/{id}", response={204: None})
def cancel_maintenance(request: Request, id: str) -> Status[None]:
    """Call maintenance off, or end it early."""
    maintenance.cancel(find(maintenance.ahead(), id, "maintenance"), actor=request.auth)
    return Status(204, None)
