import os
import shutil
import tempfile
from pathlib import Path
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import BaseModel, ValidationError

from podbay import problems
from podbay.downloading import BLOCK_BYTES, streamed
from workspaces import protocol
from workspaces.errors import Conflict, Invalid, NotFound, Refusal
from workspaces.lifecycle import hosts
from workspaces.lifecycle.orders import orders_for
from workspaces.lifecycle.reports import take_report
from workspaces.models import Chore, Download, Host


class _UnknownHost(Refusal):
    status = 401


class _Versioned(BaseModel):
    version: int = protocol.VERSION


@csrf_exempt
@require_POST
def sync(request: HttpRequest) -> HttpResponse:
    try:
        host = _caller(request)
        take_report(host, _read_report(request.body))
    except Refusal as refusal:
        return problems.response(refusal)
    return HttpResponse(orders_for(host).model_dump_json(), content_type="application/json")


@csrf_exempt
@require_http_methods(["GET", "PUT"])
def transfer(request: HttpRequest, id: UUID) -> HttpResponseBase:
    """Files on their way to another pool, or to a person. Only the host with that very chore gets at them."""
    try:
        archive = _archive(_caller(request), id, sending=request.method == "PUT")
    except Refusal as refusal:
        return problems.response(refusal)
    if request.method == "GET":
        return streamed(archive.open("rb"), "application/x-tar")
    archive.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=archive.parent) as draft:
        shutil.copyfileobj(request, draft, BLOCK_BYTES)
        draft.flush()
        archive.unlink(missing_ok=True)
        os.link(draft.name, archive)
    return HttpResponse(status=204)


def _archive(host: Host, id: UUID, *, sending: bool) -> Path:
    if sending and host.chores.filter(pk=id, kind=Chore.Kind.PACK).exists():
        return Download(id=id).archive
    chore = host.chores.filter(move=id, kind=Chore.Kind.EXPORT if sending else Chore.Kind.IMPORT).first()
    if chore is None or chore.move is None or not (sending or chore.move.archive.exists()):
        raise NotFound("transfer")
    return chore.move.archive


def _caller(request: HttpRequest) -> Host:
    if host := hosts.authenticate(request.headers.get("Authorization", "").removeprefix("Bearer ")):
        return host
    raise _UnknownHost(
        "unknown_host", "This host token is unknown or was revoked.", "Get a new one from an administrator."
    )


def _read_report(body: bytes) -> protocol.Report:
    try:
        if (version := _Versioned.model_validate_json(body).version) != protocol.VERSION:
            raise Conflict(
                "protocol_version",
                f"The agent speaks protocol {version}, and the control plane {protocol.VERSION}.",
                "Install the same release of Podbay on both.",
            )
        return protocol.Report.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise Invalid("invalid_report", f"{where}: {first['msg']}.", "Upgrade the agent.") from None
