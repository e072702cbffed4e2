import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from uuid import UUID

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST
from pydantic import BaseModel, ValidationError

from podbay import problems
from workspaces import protocol
from workspaces.errors import Conflict, Invalid, NotFound, Refusal
from workspaces.lifecycle import hosts
from workspaces.lifecycle.orders import orders_for
from workspaces.lifecycle.reports import take_report
from workspaces.models import Chore, Host

_BLOCK = 2**20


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
def transfer(request: HttpRequest, move_id: UUID) -> HttpResponseBase:
    """A workspace's files on their way between pools. Only the host with that very chore gets at them."""
    kind = Chore.Kind.EXPORT if request.method == "PUT" else Chore.Kind.IMPORT
    try:
        chore = Chore.objects.filter(host=_caller(request), move=move_id, kind=kind).first()
        if chore is None or chore.move is None:
            raise NotFound("transfer")
        archive = chore.move.archive
        if kind == Chore.Kind.IMPORT and not archive.exists():
            raise NotFound("transfer")
    except Refusal as refusal:
        return problems.response(refusal)
    if kind == Chore.Kind.IMPORT:
        headers = {"Content-Length": str(archive.stat().st_size)}
        return StreamingHttpResponse(_blocks(archive), content_type="application/x-tar", headers=headers)
    archive.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=archive.parent) as draft:
        shutil.copyfileobj(request, draft, _BLOCK)
        draft.flush()
        archive.unlink(missing_ok=True)
        os.link(draft.name, archive)
    return HttpResponse(status=204)


async def _blocks(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while block := await asyncio.to_thread(file.read, _BLOCK):
            yield block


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
