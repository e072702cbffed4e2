"""Projects, and the quotas of projects and of people."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import F
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_safe

from podbay.accounts.models import User
from podbay.administration import listings
from podbay.console.admin.fields import Gibibytes, identifier, text_filter
from podbay.console.admin.pages import ask, chosen, show
from podbay.console.pages import Request, posted
from podbay.console.tables import table_of
from workspaces.models import Project
from workspaces.projects import succession
from workspaces.quotas import actions as quotas
from workspaces.quotas.allowances import Limits, default_user_limits


class Filters(forms.Form):
    search = text_filter("Name")


class OwnerForm(forms.Form):
    username = identifier("Of an active account.")


class QuotaForm(forms.Form):
    ipus = forms.IntegerField(label="IPUs at once", required=False)
    ipu_hours = forms.FloatField(label="IPU-hours a week", required=False)
    workspaces = forms.IntegerField(required=False)
    disk_bytes = Gibibytes(label="Disk, in GiB", required=False)


@require_safe
def index(request: Request) -> HttpResponse:
    """List the projects, with their quotas."""
    filters = Filters(request.GET)
    columns: dict[str, Any] = {
        "name": Lower("name"),
        **{name: F(f"quota__{name}") for name in vars(Limits())},
    }
    table = table_of(request, listings.projects(**chosen(filters)), columns=columns, default="name")
    rows = [(project, listings.own_quota(project)) for project in table.page]
    return show(request, "projects", "projects", table=table, rows=rows, filters=filters)


def appoint_owner(request: Request, id: UUID) -> HttpResponse:
    """Ask for a username, and give a project with no owner that one."""
    project = get_object_or_404(listings.projects(), pk=id)

    def act(username: str) -> HttpResponse:
        succession.appoint_owner(project, username, actor=request.user)
        messages.success(request, f"{username} owns {project}.")
        return redirect("admin:projects")

    intro = (
        "None of its owners can sign in. The new one sees all of its work, and can restore it from the trash."
    )
    form = OwnerForm(posted(request))
    return ask(request, "projects", form, act, title=f"An owner for {project}", intro=intro, button="Appoint")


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
