"""Projects: their members and their secrets."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.console.fields import Card, Cards, code_area, code_field
from podbay.console.pages import Request, page_of, posted, question, refusals_as_messages, signed_in
from workspaces.models import Project, Role
from workspaces.projects import actions as projects
from workspaces.projects import secrets

_ROLES = {
    Role.VIEWER: "Sees, forks and downloads. Opens no session.",
    Role.EDITOR: "Uses every workspace, and so can read the secrets.",
    Role.OWNER: "Also manages members, and deletes anything.",
}


class NameForm(forms.Form):
    name = forms.CharField(widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}))


class MemberForm(forms.Form):
    username = code_field("Username", required=True)
    role = forms.TypedChoiceField(
        widget=Cards,
        coerce=Role,
        choices=[(role.value, Card(role.label, text)) for role, text in _ROLES.items()],
    )


class SecretForm(forms.Form):
    name = code_field("Name", "The variable that sessions get.", "HF_TOKEN", required=True)
    value = code_area("Value", "It is encrypted, and never shown again.", rows=3)
    git_url = code_field("Git server", "Only for a token with which Git is to sign in there.", "github.com")
    git_username = code_field("Git username", "Only if that server wants one beside the token.")

    def full_clean(self) -> None:
        """Check the form, and forget the secret's value, so that it never comes back in the page."""
        super().full_clean()
        self.data = {
            name: text for name, text in self.data.items() if name != "value"
        }  # not even on an error


def _find(request: Request, id: UUID) -> Project:
    return get_object_or_404(Project.objects.visible_to(request.user), pk=id)


@signed_in
@require_safe
def index(request: Request) -> HttpResponse:
    """List a person's projects."""
    return render(
        request, "console/projects.html", {"page": page_of(request, Project.objects.visible_to(request.user))}
    )


@signed_in
@require_safe
def detail(request: Request, id: UUID) -> HttpResponse:
    """Show a project's members and the names of its secrets."""
    project = _find(request, id)
    context = {
        "project": project,
        "members": project.memberships.select_related("user"),
        "secrets": project.secrets.select_related("only_for"),
    }
    return render(request, "console/project.html", context)


@signed_in
def create(request: Request) -> HttpResponse:
    """Ask for a name, and create a project."""

    def act(name: str) -> HttpResponse:
        return redirect("project", projects.create(name, actor=request.user).id)

    intro = "Its members share its workspaces, jobs, secrets and /storage."
    form = NameForm(posted(request))
    return question(
        request, form, act, title="Create a project", intro=intro, button="Create", back=reverse("projects")
    )


@signed_in
def rename(request: Request, id: UUID) -> HttpResponse:
    """Ask for a name, and rename a project."""
    project = _find(request, id)

    def act(name: str) -> HttpResponse:
        projects.rename(project, name, actor=request.user)
        return redirect("project", id)

    form = NameForm(posted(request), initial={"name": project.name})
    return question(
        request, form, act, title=f"Rename {project}", button="Rename", back=reverse("project", args=[id])
    )


@signed_in
def set_member(request: Request, id: UUID) -> HttpResponse:
    """Ask for a person and a role, and add or change that member."""
    project = _find(request, id)

    def act(username: str, role: Role) -> HttpResponse:
        member = projects.set_member(project, username, role, actor=request.user)
        messages.success(request, f"{member.user} is now {'a' if role is Role.VIEWER else 'an'} {role}.")
        return redirect("project", id)

    form = MemberForm(posted(request), initial={"role": Role.EDITOR, **request.GET.dict()})
    return question(
        request, form, act, title=f"A member of {project}", button="Save", back=reverse("project", args=[id])
    )


@signed_in
def remove_member(request: Request, id: UUID, member_id: int) -> HttpResponse:
    """Ask first, and then remove a member."""
    project = _find(request, id)
    member = get_object_or_404(project.memberships, pk=member_id)

    def act() -> HttpResponse:
        projects.remove_member(member, actor=request.user)
        return redirect("projects") if member.user == request.user else redirect("project", id)

    return question(
        request,
        None,
        act,
        title=f"Remove {member.user} from {project}?",
        intro="Their sessions and jobs in it stop, and their workspaces pass to an owner. "
        "They may know its secrets, so replace those.",
        button="Remove",
        danger=True,
        back=reverse("project", args=[id]),
    )


@signed_in
def store_secret(request: Request, id: UUID) -> HttpResponse:
    """Ask for a secret, and store it."""
    project = _find(request, id)

    def act(**given: Any) -> HttpResponse:
        secret = secrets.store(project, actor=request.user, **given)
        messages.success(request, f"Stored {secret.name}. Sessions get it from their next start.")
        return redirect("project", id)

    form = SecretForm(posted(request), initial={name: request.GET.get(name) for name in ("name", "git_url")})
    intro = "Every session and job of the project gets it, so any editor's session can read it."
    return question(
        request,
        form,
        act,
        title=f"A secret of {project}",
        intro=intro,
        button="Store",
        back=reverse("project", args=[id]),
    )


@signed_in
@require_POST
def delete_secret(request: Request, id: UUID, secret_id: int) -> HttpResponse:
    """Delete a secret."""
    secret = get_object_or_404(_find(request, id).secrets, pk=secret_id)
    with refusals_as_messages(request):
        secrets.delete(secret, actor=request.user)
        messages.success(request, f"Deleted {secret.name}. Sessions that are running still have it.")
    return redirect("project", id)
