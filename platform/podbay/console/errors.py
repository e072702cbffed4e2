"""Error pages that say what to do next."""

import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from podbay.console.pages import refusal_page
from podbay.web import problems
from workspaces.errors import Forbidden, NotFound


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal_page(request, NotFound("page"))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal_page(
        request, Forbidden("forbidden", "This page is not open to you.", "Ask an administrator.")
    )


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = "The form was out of date, so nothing was changed."
    return refusal_page(request, Forbidden("stale_form", detail, "Go back, reload the page and try again."))


def fault(request: HttpRequest) -> HttpResponse:
    """Answer an unexpected error: as JSON to a program, and as a page to a person."""
    refusal = problems.for_fault(sys.exception())
    if request.path.startswith(("/api/", "/host/")):
        return problems.response(refusal)
    # Without the request, whose user would have to come from the database that may be at fault.
    return HttpResponse(render_to_string("console/error.html", {"refusal": refusal}), status=refusal.status)
