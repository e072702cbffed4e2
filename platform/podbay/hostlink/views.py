"""The views that agents call."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe
from pydantic import BaseModel, ValidationError

from podbay.hostlink import transfers
from podbay.streams.archives import streamed
from podbay.web import problems
from workspaces import protocol
from workspaces.errors import Conflict, Invalid, Refusal
from workspaces.fleet.orders import orders_for
from workspaces.fleet.reports import take_report
from workspaces.models import Host


class _Versioned(BaseModel):
    version: int = protocol.VERSION


@csrf_exempt
@require_POST
def sync(request: HttpRequest) -> HttpResponse:
    """Take in a host's report, and answer with its orders."""
    try:
        host = _caller(request)
        take_report(host, report := _read_report(request.body))
    except Refusal as refusal:
        return problems.response(refusal)
    return HttpResponse(orders_for(host, report).model_dump_json(), content_type="application/json")


@require_safe
def transfer(request: HttpRequest, id: UUID) -> HttpResponseBase:
    """Send a workspace's files to the host that is to import them."""
    try:
        archive = transfers.archive_to_fetch(_caller(request), id)
    except Refusal as refusal:
        return problems.response(refusal)
    return streamed(archive.open("rb"), "application/x-tar")


def _caller(request: HttpRequest) -> Host:
    return transfers.caller(request.headers.get("Authorization", ""))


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
