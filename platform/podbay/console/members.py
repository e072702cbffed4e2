"""A project's members, and inviting more."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.db.models import F
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.accounts import invitations, rosters
from podbay.accounts.models import Invitation
from podbay.console.fields import Card, Cards, code_area, code_field
from podbay.console.pages import Request, live_page, posted, question, signed_in
from podbay.console.projects import find_project
from podbay.console.tables import table_of
from podbay.web.spreadsheets import csv_response
from workspaces.access import permissions
from workspaces.models import Project, Role
from workspaces.projects import members
from workspaces.recipes.roster import MAX_BYTES
from workspaces.wording import counted

_ROLES = {
    Role.PARTICIPANT: "Has only their own work, and reads /storage.",
    Role.VIEWER: "Sees, forks and downloads. Opens no session.",
    Role.EDITOR: "Uses every workspace, and so can read the secrets.",
    Role.OWNER: "Also manages members, and deletes anything.",
}


def _role_field(*roles: Role) -> forms.TypedChoiceField:
    choices = [(role.value, Card(role.label, _ROLES[role])) for role in roles]
    return forms.TypedChoiceField(widget=Cards, coerce=Role, choices=choices)


class MemberForm(forms.Form):
    username = code_field("Username", required=True)
    role = _role_field(*Role)


class LinkForm(forms.Form):
    role = _role_field(Role.PARTICIPANT, Role.VIEWER, Role.EDITOR)
    days = forms.IntegerField(label="Days that it lasts", initial=invitations.USUAL_DAYS)


class RosterForm(forms.Form):
    file = forms.FileField(label="Roster file", required=False, allow_empty_file=True)
    text = code_area(
        "Or paste its cells", "A column headed email, and if you like username, name and role.", rows=8
    )


@signed_in
@require_safe
def index(request: Request, id: UUID) -> HttpResponse:
    """List a project's members, and for an owner its open invitations."""
    project = find_project(request, id)
    columns: dict[str, Any] = {
        "name": Lower("user__username"),
        "role": F("role"),
        "seen": F("user__last_login"),
    }
    searched = ("user__username", "user__first_name", "role")
    listed = members.listed_for(project, request.user)
    context = {
        "project": project,
        "table": table_of(request, listed, columns=columns, default="name", searched=searched),
        "has_one_owner": project.memberships.filter(role=Role.OWNER).count() == 1,
    }
    if not request.htmx and permissions.may(request.user, id, Role.OWNER):
        invited = _invited(request, project)
        context["links"] = [(each, url) for each, url in invited if not each.email]
        context["people"] = [(each, url) for each, url in invited if each.email]
    return live_page(request, "console/members.html", "console/parts/member_list.html", context)


@signed_in
def set_member(request: Request, id: UUID) -> HttpResponse:
    """Ask for a person and a role, and add or change that member."""
    project = find_project(request, id, Role.OWNER)

    def act(username: str, role: Role) -> HttpResponse:
        member = members.set_member(project, username, role, actor=request.user)
        messages.success(request, f"{member.user} is now {'an' if role[0] in 'eo' else 'a'} {role}.")
        return redirect("members", id)

    form = MemberForm(posted(request), initial={"role": Role.EDITOR, **request.GET.dict()})
    return question(request, form, act, title=f"A member of {project}", button="Save", back=_back(id))


@signed_in
def remove_member(request: Request, id: UUID, member_id: int) -> HttpResponse:
    """Ask first, and then remove a member."""
    project = find_project(request, id)
    member = get_object_or_404(members.listed_for(project, request.user), pk=member_id)
    if member.user != request.user:
        permissions.require(request.user, id, Role.OWNER)

    def act() -> HttpResponse:
        members.remove_member(member, actor=request.user)
        return redirect("projects") if member.user == request.user else redirect("members", id)

    return question(
        request,
        None,
        act,
        title=f"Remove {member.user} from {project}?",
        intro="Their sessions and jobs in it stop, and their workspaces pass to an owner. "
        "They may know its secrets, so replace those.",
        button="Remove",
        danger=True,
        back=_back(id),
    )


@signed_in
def send_roster(request: Request, id: UUID) -> HttpResponse:
    """Ask for a roster, as a file or as text, and invite its people."""
    project = find_project(request, id, Role.OWNER)

    def act(file: UploadedFile | None, text: str) -> HttpResponse:
        content = file.read(MAX_BYTES + 1) if file is not None else text.encode()
        invited = rosters.take(project, content, actor=request.user)
        messages.success(
            request, f"The roster has {counted(len(invited), 'row')}. Give each person their link."
        )
        return redirect("members", id)

    intro = "Each person gets a link of their own. If a row is bad, nothing is made. " + _about_accounts(
        request
    )
    form = RosterForm(posted(request), request.FILES or None)
    return question(
        request, form, act, title=f"A roster for {project}", intro=intro, button="Invite them", back=_back(id)
    )


@signed_in
def issue_link(request: Request, id: UUID) -> HttpResponse:
    """Ask for a role, and make one link for everybody."""
    project = find_project(request, id, Role.OWNER)

    def act(role: Role, days: int) -> HttpResponse:
        invitations.issue_link(project, actor=request.user, role=role, days=days)
        return redirect("members", id)

    intro = "Anybody who has the link can join. " + _about_accounts(request)
    form = LinkForm(posted(request), initial={"role": Role.PARTICIPANT})
    title = f"An invitation link to {project}"
    return question(request, form, act, title=title, intro=intro, button="Make the link", back=_back(id))


@signed_in
@require_POST
def withdraw(request: Request, id: UUID, invitation_id: UUID) -> HttpResponse:
    """End an invitation."""
    project = find_project(request, id, Role.OWNER)
    invitations.withdraw(get_object_or_404(project.invitations, pk=invitation_id), actor=request.user)
    return redirect("members", id)


@signed_in
@require_safe
def download_invitations(request: Request, id: UUID) -> HttpResponse:
    """Send people's links as CSV, for a mail merge."""
    invited = _invited(request, find_project(request, id, Role.OWNER))
    rows = ([each.email, each.account or "", each.role, url] for each, url in invited if each.email and url)
    return csv_response("invitations.csv", ["email", "username", "role", "url"], rows)


def _invited(request: Request, project: Project) -> list[tuple[Invitation, str]]:
    """List the open invitations with their addresses. Only administrators see those into accounts."""
    return [
        (each, invitations.url_of(each) if request.user.is_admin or not each.by_administrator else "")
        for each in invitations.open_ones(project)
    ]


def _about_accounts(request: Request) -> str:
    if request.user.is_admin:
        return "As you are an administrator, those who have no account get one."
    return "Those who have no account must sign up, as anybody does."


def _back(project_id: UUID) -> str:
    return reverse("members", args=[project_id])
