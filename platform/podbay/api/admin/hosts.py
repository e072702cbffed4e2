from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from podbay.administration import listings
from podbay.api import idempotency
from podbay.api.admin.common import Reason, reason_in
from podbay.api.auth import Request
from podbay.api.conventions import Body, Pages, find, find_by
from workspaces.fleet import hosts
from workspaces.models import Host

router = Router(tags=["Administration: hosts"])


class IpuOut(Schema):
    number: int
    status: str = Field(description="free, held or faulty.")
    session_id: UUID | None = Field(None, alias="session.id")
    user: str | None = Field(None, alias="session.user.username")


class HostOut(Schema):
    name: str
    state: str = Field(description="ready, pending, preparing, cordoned, draining or offline.")
    mode: Host.Mode = Field(description="What an administrator last asked of it.")
    ipus_total: int = Field(alias="ipus")
    ipus_free: int
    simulated: bool
    pod: list[IpuOut]
    live_sessions: int
    cores: float
    memory_bytes: int
    usable_cores: int | None = Field(description="What its machine really has.")
    usable_memory_bytes: int | None = Field(description="What its sessions may really have together.")
    storage_pool: str
    isolation: str = Field(description="docker, docker-unfenced, bubblewrap or none.")
    notices: list[str]
    has_token: bool
    seen_at: datetime | None
    clock_skew_seconds: float

    @staticmethod
    def resolve_pod(host: Host) -> list[listings.Ipu]:
        return listings.ipus_of(host)

    @staticmethod
    def resolve_has_token(host: Host) -> bool:
        return host.token_digest is not None


class JoiningHost(HostOut):
    token: str | None = Field(description="Given once: null when an Idempotency-Key repeats the request.")
    command: str | None = Field(description="What to run on the machine. It holds the token.")


class NewHost(Body):
    name: str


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
    """Frees all that it held. Refused while it still answers and has sessions."""
    hosts.retire(_one(name), actor=request.auth)
    return Status(204, None)


@router.post("/hosts/{name}/token", response=JoiningHost)
def replace_host_token(request: Request, name: str) -> Host:
    """The old token stops working at once."""
    host = _one(name)
    return _joining(str(host.id), hosts.replace_token(host, actor=request.auth))


@router.delete("/hosts/{name}/token", response={204: None})
def revoke_host_token(request: Request, name: str) -> Status[None]:
    """The host falls silent. Its sessions run on until their deadlines."""
    hosts.revoke_token(_one(name), actor=request.auth)
    return Status(204, None)


@router.post("/hosts/{name}/cordon", response=HostOut)
def cordon_host(request: Request, name: str) -> Host:
    """It takes no new session. Those it has run on."""
    hosts.cordon(_one(name), actor=request.auth)
    return _one(name)


@router.post("/hosts/{name}/uncordon", response=HostOut)
def uncordon_host(request: Request, name: str) -> Host:
    hosts.uncordon(_one(name), actor=request.auth)
    return _one(name)


@router.post("/hosts/{name}/drain", response=HostOut)
def drain_host(request: Request, name: str, body: Reason | None = None) -> Host:
    """Cordons it and stops its sessions. It is empty when `live_sessions` is 0."""
    hosts.drain(_one(name), actor=request.auth, why=reason_in(body))
    return _one(name)
