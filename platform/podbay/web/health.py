"""What a load balancer or a script asks."""

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse

from workspaces.models import Host


def healthz(request: HttpRequest) -> HttpResponse:
    return _plain("alive", 200)


def readyz(request: HttpRequest) -> HttpResponse:
    """Say whether the database answers and some host is ready."""
    try:
        ready = any(host.state == "ready" for host in Host.objects.joined())
    except DatabaseError:
        return _plain("the database cannot be reached", 503)
    return _plain("ready", 200) if ready else _plain("no host is ready", 503)


def _plain(text: str, status: int) -> HttpResponse:
    response = HttpResponse(f"{text}\n", content_type="text/plain", status=status)
    response._has_been_logged = True  # type: ignore[attr-defined]  # or each "not yet" is logged as an error
    return response
