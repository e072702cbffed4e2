"""What the console's views have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, cast
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails

from podbay.accounts import daily_changes
from podbay.accounts.models import User
from podbay.console.fields import refusals_beside_fields
from workspaces.errors import Refusal

PAGE_SIZE = 25

_zones = cache(available_timezones)


class Request(HttpRequest):
    user: User
    htmx: HtmxDetails


def signed_in(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Decorate a view that needs an account. It counts changes, and shows a refusal as a page."""

    @wraps(view)
    def checked(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if request.user.is_authenticated:
            try:
                daily_changes.check_request(request.user, request.method or "", request.path)
                return view(request, **arguments)
            except Refusal as refusal:
                return refusal_page(request, refusal)
        if cast(Request, request).htmx:  # or the sign-in page would be swapped into this one
            return HttpResponseClientRefresh()
        return redirect_to_login(request.get_full_path() if request.method == "GET" else "/")

    return checked


def refusal_page(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return render(request, "console/error.html", {"refusal": refusal}, status=refusal.status)


def reader_zone(request: HttpRequest) -> ZoneInfo:
    """Give the time zone that the browser's script has put in a cookie, or else UTC."""
    name = request.COOKIES.get("podbay_zone", "")
    return ZoneInfo(name if name in _zones() else "UTC")


@contextmanager
def refusals_as_messages(request: HttpRequest) -> Iterator[None]:
    """Turn a refusal into a message at the top of the next page."""
    try:
        yield
    except Refusal as refusal:
        messages.error(request, str(refusal))


def live_page(request: Request, page: str, part: str, context: dict[str, Any]) -> HttpResponse:
    """Render the whole page for a browser, and only the part that changes for htmx."""
    return render(request, part if request.htmx else page, context)


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def question(
    request: HttpRequest, form: forms.Form | None, act: Callable[..., HttpResponse], **context: Any
) -> HttpResponse:
    """Serve a page that is one form, or only a button.

    `act` gets its fields, and what it refuses appears there.
    """
    form = forms.Form(posted(request)) if form is None else form
    if form.is_valid():
        with refusals_beside_fields(form):
            return act(**form.cleaned_data)
    return render(
        request, "console/question.html", {"form": form, **context}, status=422 if form.errors else 200
    )


def page_of(request: HttpRequest, rows: QuerySet[Any] | list[Any]) -> "Page[Any]":
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
