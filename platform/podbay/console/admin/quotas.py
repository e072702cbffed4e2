"""Projects, and the quotas of projects and of people."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_safe

from podbay.accounts.models import User
from podbay.administration import listings
from podbay.console.admin.fields import Gibibytes, text_filter
from podbay.console.admin.pages import ask, chosen, show
from podbay.console.pages import Request, page_of, posted
from workspaces.models import Project
from workspaces.quotas import actions as quotas
from workspaces.quotas.allowances import Limits, default_user_limits


class Filters(forms.Form):
    search = text_filter("Name")


class QuotaForm(forms.Form):
    ipus = forms.IntegerField(label="IPUs at once", required=False)
    ipu_hours = forms.FloatField(label="IPU-hours a week", required=False)
    workspaces = forms.IntegerField(required=False)
    disk_bytes = Gibibytes(label="Disk, in GiB", required=False)


@require_safe
def index(request: Request) -> HttpResponse:
    """List the projects, with their quotas."""
    filters = Filters(request.GET)
    page = page_of(request, listings.projects(**chosen(filters)))
    rows = [(project, listings.own_quota(project)) for project in page]
    return show(request, "projects", "projects", page=page, rows=rows, filters=filters)


def of_project(request: Request, id: UUID) -> HttpResponse:
    project = get_object_or_404(listings.projects(), pk=id)
    return _edit(request, "projects", project, Limits(), reverse("admin:projects"))


def of_user(request: Request, id: int) -> HttpResponse:
    person = get_object_or_404(listings.users(), pk=id)
    return _edit(request, "users", person, default_user_limits(), reverse("admin:user", args=[id]))


def _edit(request: Request, tab: str, holder: User | Project, defaults: Limits, back: str) -> HttpResponse:
    def act(**amounts: Any) -> HttpResponse:
        quotas.set_quota(holder, Limits(**amounts), actor=request.user)
        messages.success(request, f"Saved the quota of {holder}.")
        return redirect(back)

    form = QuotaForm(posted(request), initial=vars(listings.own_quota(holder)))
    for name, default in vars(defaults).items():
        field = form.fields[name]
        field.widget.attrs["placeholder"] = "no limit" if default is None else field.prepare_value(default)
    intro = "An empty field takes the default that it shows. Sessions that already run keep their IPUs."
    return ask(request, tab, form, act, title=f"Quota of {holder}", intro=intro, button="Save", back=back)
