"""Everybody's sessions."""

from typing import Any
from uuid import UUID

from django import forms
from django.db.models import F
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from podbay.administration import listings
from podbay.console.admin.fields import ReasonForm, choice_filter, text_filter
from podbay.console.admin.pages import ask, chosen, show
from podbay.console.pages import Request, posted
from podbay.console.tables import table_of
from workspaces.models import Session, State
from workspaces.sessions import actions as sessions


class Filters(forms.Form):
    state = choice_filter("State", ["live", *State.values])
    user = text_filter("Username")
    host = text_filter("Host")


@require_safe
def index(request: Request) -> HttpResponse:
    """List everybody's sessions."""
    filters = Filters(request.GET)
    columns: dict[str, Any] = {
        "name": Lower("volume__name"),
        "user": Lower("user__username"),
        "machine": F("ipu_count"),
        "created": F("created_at"),
    }
    table = table_of(request, listings.sessions(**chosen(filters)), columns=columns, default="-created")
    if request.htmx:
        return render(request, "console/admin/parts/sessions.html", {"table": table})
    return show(request, "sessions", "sessions", table=table, filters=filters)


def stop(request: Request, id: UUID) -> HttpResponse:
    """Ask for a reason, and stop somebody's session."""
    session = get_object_or_404(listings.sessions(), pk=id)

    def act(reason: str) -> HttpResponse:
        sessions.stop_as_admin(Session.objects.filter(pk=id), actor=request.user, why=reason)
        return redirect("admin:sessions")

    return ask(
        request,
        "sessions",
        ReasonForm(posted(request)),
        act,
        title=f"Stop {session.volume}?",
        intro=f"{session.user} loses what its kernels hold in memory. Files and packages are kept.",
        button="Stop the session",
        danger=True,
    )
