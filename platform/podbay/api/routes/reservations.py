"""Routes for reservations, maintenance, and what is free."""

from django.db.models import QuerySet
from django.utils import timezone
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find
from podbay.api.schemas.reservations import MaintenanceOut, NewReservation
from podbay.api.serializers import Availability, ReservationOut
from workspaces.access import permissions
from workspaces.models import Maintenance, Reservation
from workspaces.reservations import actions as reservations
from workspaces.reservations import maintenance
from workspaces.sessions import offers

router = Router(tags=["Reservations"])


@router.get("/availability", response=Availability)
def get_availability(request: Request, project: str = "") -> dict[str, object]:
    """Say which IPUs are free, and what you could have of each machine type in a project, and when."""
    chosen = permissions.choose_project(request.auth, project)
    ipus = [status for host in offers.ipus_now(request.auth) for status in host.ipus]
    return {
        "ipus_total": len(ipus),
        "ipus_free": ipus.count("free"),
        "machine_types": offers.offers(request.auth, chosen),
    }


@router.get("/reservations", response=list[ReservationOut])
@paginate(Pages)
def list_reservations(request: Request, past: bool = False) -> QuerySet[Reservation]:
    """List your projects' reservations, with `past` also those that are over. Administrators see all."""
    visible = Reservation.objects.visible_to(request.auth)
    return visible if past else visible.not_over(timezone.now())


@router.post("/reservations", response={201: ReservationOut}, openapi_extra=idempotency.DOCUMENTED)
def create_reservation(request: Request, body: NewReservation) -> Status[Reservation]:
    """Reserve IPUs for a project. An administrator's is `granted` at once, and an owner's is `requested`.

    One that would break a deadline or a promised start is refused, with the earliest start that fits.
    """
    given = body.given()
    project = reservations.choose_project(request.auth, given.pop("project"))
    id = idempotency.once(request, lambda: reservations.create(project, actor=request.auth, **given).id)
    return Status(201, get_reservation(request, id))


@router.get("/reservations/{id}", response=ReservationOut)
def get_reservation(request: Request, id: str) -> Reservation:
    return find(Reservation.objects.visible_to(request.auth), id, "reservation")


@router.delete("/reservations/{id}", response={204: None})
def cancel_reservation(request: Request, id: str) -> Status[None]:
    """Cancel a reservation or a request. Sessions that have its IPUs run on."""
    reservations.cancel(get_reservation(request, id), actor=request.auth)
    return Status(204, None)


@router.get("/maintenance", response=list[MaintenanceOut])
@paginate(Pages)
def list_maintenance(request: Request) -> QuerySet[Maintenance]:
    """List the times ahead in which hosts are closed."""
    return maintenance.ahead()
