"""Checks and headers that every request gets."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from podbay.web import problems
from workspaces.errors import Refusal

View = Callable[[HttpRequest], HttpResponse]

CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


def guard_requests(get_response: View) -> View:
    """Refuse an address that holds a NUL, and add the security headers to every answer."""

    def guarded(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):  # PostgreSQL would raise
            return problems.response(
                Refusal("invalid_request", "The address holds a NUL character.", "Remove it.")
            )
        response = get_response(request)
        if response.status_code == 405 and request.path.startswith("/api/"):
            response = _wrong_method(response["Allow"])
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return guarded


def _wrong_method(allowed: str) -> HttpResponse:
    refusal = problems.WrongMethod("wrong_method", "This route does not take that method.", f"Use {allowed}.")
    response = problems.response(refusal)
    response["Allow"] = allowed
    return response
