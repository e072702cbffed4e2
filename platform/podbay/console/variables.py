"""Variables and secrets: a project's, and a person's own."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from podbay.console.fields import code_area, code_field
from podbay.console.pages import Request, posted, question, signed_in
from podbay.console.projects import ask, find_project
from workspaces.models import Role
from workspaces.projects import secrets, variables

STORED = "Stored {}. Sessions get it from their next start."
DELETED = "Deleted {}. Sessions that are running still have it."


class VariableForm(forms.Form):
    name = code_field("Name", placeholder="WANDB_MODE", required=True)
    value = code_area("Value", "", rows=2)


class OwnSecretForm(forms.Form):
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


class SecretForm(OwnSecretForm):
    for_participants = forms.BooleanField(
        label="Participants get it too", help_text="Each of them can then read it.", required=False
    )


@signed_in
def store_variable(request: Request, id: UUID) -> HttpResponse:
    """Ask for a variable, and store it."""
    project = find_project(request, id, Role.EDITOR)

    def act(name: str, value: str) -> HttpResponse:
        messages.success(
            request, STORED.format(variables.store(project, name, value, actor=request.user).name)
        )
        return redirect("project", id)

    current = project.variables.filter(name=request.GET.get("name")).values("name", "value").first()
    form = VariableForm(posted(request), initial=dict(current or {}))
    intro = "Every session and job of the project gets it, every member can read it, and no log hides it."
    return ask(request, project, form, act, title=f"A variable of {project}", intro=intro, button="Store")


@signed_in
@require_POST
def delete_variable(request: Request, id: UUID, variable_id: int) -> HttpResponse:
    """Delete a variable."""
    variable = get_object_or_404(find_project(request, id).variables, pk=variable_id)
    variables.delete(variable, actor=request.user)
    messages.success(request, DELETED.format(variable.name))
    return redirect("project", id)


@signed_in
def store_secret(request: Request, id: UUID) -> HttpResponse:
    """Ask for a project's secret, and store it."""
    project = find_project(request, id, Role.EDITOR)

    def act(**given: Any) -> HttpResponse:
        messages.success(request, STORED.format(secrets.store(project, actor=request.user, **given).name))
        return redirect("project", id)

    current = project.secrets.filter(name=request.GET.get("name")).values(
        "name", "git_url", "for_participants"
    )
    form = SecretForm(posted(request), initial=dict(current.first() or {}))
    if project.personal_for_id:
        del form.fields["for_participants"]
    intro = "The project's sessions and jobs get it, so any editor's session can read it."
    return ask(request, project, form, act, title=f"A secret of {project}", intro=intro, button="Store")


@signed_in
@require_POST
def delete_secret(request: Request, id: UUID, secret_id: int) -> HttpResponse:
    """Delete a project's secret."""
    secret = get_object_or_404(secrets.listed_for(find_project(request, id), request.user), pk=secret_id)
    secrets.delete(secret, actor=request.user)
    messages.success(request, DELETED.format(secret.name))
    return redirect("project", id)


@signed_in
def store_own_secret(request: Request) -> HttpResponse:
    """Ask for one of a person's own secrets, and store it."""

    def act(**given: Any) -> HttpResponse:
        messages.success(request, STORED.format(secrets.store_own(actor=request.user, **given).name))
        return redirect("account")

    current = secrets.own(request.user).filter(name=request.GET.get("name")).values("name", "git_url")
    form = OwnSecretForm(posted(request), initial=dict(current.first() or {}))
    intro = "Only your sessions get it: in your own workspaces and jobs, and in others where you agree."
    return question(
        request, form, act, title="A secret of your own", intro=intro, button="Store", back=reverse("account")
    )


@signed_in
@require_POST
def delete_own_secret(request: Request, secret_id: int) -> HttpResponse:
    """Delete one of a person's own secrets."""
    secret = get_object_or_404(secrets.own(request.user), pk=secret_id)
    secrets.delete(secret, actor=request.user)
    messages.success(request, DELETED.format(secret.name))
    return redirect("account")
