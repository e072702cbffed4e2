"""What the administrators' views have in common."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from podbay.console.fields import refusals_beside_fields
from podbay.console.pages import Request, signed_in

View = Callable[..., HttpResponseBase]

TABS = {
    "overview": "Overview",
    "hosts": "Hosts",
    "sessions": "Sessions",
    "users": "Users",
    "projects": "Projects",
    "storage": "Storage",
    "catalog": "Catalogue",
    "usage": "Usage",
    "events": "Audit log",
}


def admin_only(view: View) -> View:
    """Decorate a view that only administrators may see."""

    @signed_in
    @wraps(view)
    def checked(request: Request, **arguments: Any) -> HttpResponseBase:
        if not request.user.is_admin:
            raise PermissionDenied
        return view(request, **arguments)

    return checked


def show(request: Request, tab: str, template: str, **context: Any) -> HttpResponse:
    """Render an administrator's page under its tab."""
    tabs = [(reverse(f"admin:{name}"), title, name == tab) for name, title in TABS.items()]
    refused = "form" in context and context["form"].errors
    context = {"tabs": tabs, "title": TABS[tab], **context}
    return render(request, f"console/admin/{template}.html", context, status=422 if refused else 200)


def ask(
    request: Request, tab: str, form: forms.Form, act: Callable[..., HttpResponse], **context: Any
) -> HttpResponse:
    """Serve a page that is one form. `act` gets its fields, and what it refuses appears beside them."""
    if form.is_valid():
        with refusals_beside_fields(form):
            return act(**form.cleaned_data)
    return show(request, tab, "form", form=form, **{"back": reverse(f"admin:{tab}"), **context})


def chosen(filters: forms.Form) -> dict[str, Any]:
    """Give the filters that were filled in properly. The others show their errors."""
    filters.is_valid()
    return {name: value for name, value in filters.cleaned_data.items() if value}
