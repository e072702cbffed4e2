"""Administrators' routes for hosts."""

from uuid import UUID

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.administration import listings
from podbay.api import idempotency
from podbay.api.admin.common import reason_in
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find, find_by
from podbay.api.schemas.admin import Reason
from podbay.api.schemas.hosts import NewHost
from podbay.api.serializers import HostOut, JoiningHost
from workspaces.fleet import hosts
from workspaces.models import Host

router = Router(tags=["Administration: hosts"])


def _one(name: str) -> Host:
    return find_by(listings.hosts(), "host", name=name)


def _joining(id: str, token: str | None) -> Host:
    host = find(listings.hosts(), id, "host")
    vars(host).update(token=token, command=token and listings.join_command(token))
    return host


@router.get("/hosts", response=list[HostOut])
@paginate(Pages)
def list_hosts(request: Request) -> QuerySet[Host]:
    return listings.hosts()


@router.post("/hosts", response={201: JoiningHost}, openapi_extra=idempotency.DOCUMENTED)
def add_host(request: Request, body: NewHost) -> Status[Host]:
    """Add a host, and give the token with which its agent joins."""
    token = None

    def add() -> UUID:
        nonlocal token
        host, token = hosts.add(body.name, actor=request.auth)
        return host.id

    id = idempotency.once(request, add)
    return Status(201, _joining(id, token))


@router.get("/hosts/{name}", response=HostOut)
def get_host(request: Request, name: str) -> Host:
    return _one(name)


@router.delete("/hosts/{name}", response={204: None})
def remove_host(request: Request, name: str) -> Status[None]:
    """Remove a host, and free all that it held. Refused while it still answers and has sessions."""
    hosts.retire(_one(name), actor=request.auth)
    return Status(204, None)


@router.post("/hosts/{name}/token", response=JoiningHost)
def replace_host_token(request: Request, name: str) -> Host:
    """Give a host a new token. The old token stops working at once."""
    host = _one(name)
    return _joining(str(host.id), hosts.replace_token(host, actor=request.auth))


@router.delete("/hosts/{name}/token", response={204: None})
def revoke_host_token(request: Request, name: str) -> Status[None]:
    """Revoke a host's token, so that it falls silent. Its sessions run on until their deadlines."""
    hosts.revoke_token(_one(name), actor=request.auth)
    return Status(204, None)


@router.post("/hosts/{name}/cordon", response=HostOut)
def cordon_host(request: Request, name: str) -> Host:
    """Keep new sessions off a host. Those it has run on."""
    hosts.cordon(_one(name), actor=request.auth)
    return _one(name)


@router.post("/hosts/{name}/uncordon", response=HostOut)
def uncordon_host(request: Request, name: str) -> Host:
    hosts.uncordon(_one(name), actor=request.auth)
    return _one(name)


@router.post("/hosts/{name}/drain", response=HostOut)
def drain_host(request: Request, name: str, body: Reason | None = None) -> Host:
    """Cordon a host and stop its sessions. It is empty when `live_sessions` is 0."""
    hosts.drain(_one(name), actor=request.auth, why=reason_in(body))
    return _one(name)
