"""The form that creates a workspace or changes one."""

from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from podbay.accounts.models import User
from podbay.accounts.people import reach_of
from podbay.console import fields
from podbay.console.fields import Card, Cards, code_area, code_field, refusals_beside_fields
from podbay.console.launch_link import ADDRESSES, read_launch_link
from podbay.console.pages import Request, posted, signed_in
from podbay.console.workspaces import find_usable, follow_then_open
from workspaces.access import permissions
from workspaces.models import Image, MachineType, Project, Workspace
from workspaces.policy import policy
from workspaces.projects import workspaces
from workspaces.recipes.packages import split_packages
from workspaces.recipes.repository import without_credentials
from workspaces.sessions import offers

OTHER = "other"


class RecipeForm(forms.Form):
    """Only collects text. The action checks it, so that the console and the API refuse the same things."""

    name = forms.CharField(
        help_text="A name alone is enough; the rest has defaults.",
        error_messages={"required": "The name is empty. Type any name you like."},
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}),
    )
    repository = code_field(
        "Git repository",
        "Or a link to a folder or notebook in one. A token in it is kept as a secret, for you alone.",
        "https://github.com/owner/name",
    )
    ref = code_field("Ref", "A branch, tag or commit.", "default branch")
    project = fields.project_field()
    machine_type = fields.machine_type_field()
    image = forms.ChoiceField(widget=Cards, required=False)
    other_image = code_field("Other image", placeholder="graphcore/pytorch:3.3.0")
    requirements_file = code_field(
        "Requirements file", "A path in the repository.", "Found by itself, as on Binder"
    )
    pip_packages = code_area("Extra pip packages", "One a line, such as pandas==2.2.", rows=2)
    interface = forms.ChoiceField(
        widget=Cards,
        required=False,
        choices=[(value, Card(label)) for value, label in Workspace.Interface.choices],
    )
    time_limit_seconds = fields.time_limit_field()

    def __init__(self, data: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        images = {image.name: Card(image.name, image.description) for image in Image.objects.offered()}
        if initial["image"] not in images:
            self.initial.update(image=OTHER, other_image=initial["image"])
        other = "One of Graphcore's, or from a registry" if policy.allowed_images else "One of Graphcore's"
        cast(forms.ChoiceField, self.fields["image"]).choices = [
            *images.items(),
            (OTHER, Card("Other", other)),
        ]

    def start_from(self, offered: list[offers.Offer]) -> None:
        """Show what the person may have, and preselect only that."""
        fields.show_offers(self, offered)
        if chosen := offers.best(offered, self.initial["machine_type"]):
            self.initial["machine_type"] = chosen.machine_type.name
            limits = {each.most_seconds for each in offered if not each.refusal}
            if "time_limit_seconds" in self.initial:
                self.initial["time_limit_seconds"] = min(
                    self.initial["time_limit_seconds"], chosen.most_seconds
                )
            elif len(limits) == 1:  # or else it stays blank, and follows the machine type
                self.initial["time_limit_seconds"] = limits.pop()

    def clean_pip_packages(self) -> list[str]:
        return split_packages(self.cleaned_data["pip_packages"])

    def recipe(self) -> workspaces.Recipe:
        """Give what was filled in, without the choices that were left to their defaults."""
        given = {name: value for name, value in self.cleaned_data.items() if name != "project"}
        other_image = given.pop("other_image")
        if given["image"] == OTHER:
            given["image"] = other_image or " "
        defaulted = ("machine_type", "image", "interface", "time_limit_seconds")
        return cast(
            workspaces.Recipe,
            {
                name: value
                for name, value in given.items()
                if name not in defaulted or value not in ("", None)
            },
        )

    def forget_credentials(self) -> None:
        """Drop a password that was pasted inside an address, so that it does not come back in the page."""
        address = self.data.get("repository", "")
        self.data = {
            name: without_credentials(value) if name in ADDRESSES else value
            for name, value in self.data.items()
        }
        if "repository" in self.fields and address != without_credentials(address):
            self.add_error("repository", "Nothing was stored, and the token is not shown. Paste it again.")


@signed_in
@require_http_methods(["GET", "POST"])
def create(request: Request) -> HttpResponse:
    """Ask for a recipe, and create the workspace.

    A launch link fills the form in. Only its button starts anything.
    """
    link = read_launch_link(request.GET, request.user)
    template = link.template
    form = RecipeForm(posted(request), link.initial())
    fields.offer_projects(form, request.user)
    if template:
        del form.fields["repository"], form.fields["ref"]
    if form.is_valid():
        with refusals_beside_fields(form):
            project = permissions.choose_project(request.user, form.cleaned_data.get("project", ""))
            workspace = workspaces.create(
                _within_quota(form.recipe(), request.user, project),
                actor=request.user,
                reach=reach_of(request.user),
                project=str(project.id),
                template=template.slug if template else "",
            )
            return follow_then_open(workspace)
    named = form.cleaned_data.get("project", "") if form.is_bound else link.fields.get("project", "")
    form.start_from(offers.offers(request.user, permissions.choose_project(request.user, named)))
    return _show(
        request,
        form,
        template=template,
        linked=bool(link.fields.keys() - {"project"}),
        left_out=link.left_out,
        earlier=None if form.is_bound else link.earlier_workspace(request.user),
    )


@signed_in
@require_http_methods(["GET", "POST"])
def edit(request: Request, id: UUID) -> HttpResponse:
    """Show a workspace's recipe, and save it."""
    workspace = find_usable(request, id)
    same = ("name", "repository", "ref", "requirements_file", "interface", "time_limit_seconds")
    initial = {
        **{name: getattr(workspace, name) for name in same},
        "machine_type": workspace.machine_type_id,
        "image": workspace.recipe_image,
        "pip_packages": "\n".join(workspace.pip_packages),
    }
    form = RecipeForm(posted(request), initial)
    del form.fields["project"]
    if workspace.filled:
        del form.fields["repository"], form.fields["ref"]
    if form.is_valid():
        with refusals_beside_fields(form):
            workspaces.change(workspace, form.recipe(), actor=request.user, reach=reach_of(request.user))
            live = workspace.session and workspace.session.is_live
            messages.success(
                request, "Saved. All but the name applies from the next start." if live else "Saved."
            )
            return redirect("workspace", id)
    return _show(request, form, workspace=workspace)


def _within_quota(recipe: workspaces.Recipe, user: User, project: Project) -> workspaces.Recipe:
    """Fill in a blank time limit with the longest that the quotas allow."""
    machine_type = MachineType.objects.filter(name=recipe.get("machine_type")).first()
    if machine_type and "time_limit_seconds" not in recipe:
        recipe["time_limit_seconds"] = offers.allowed_of(machine_type, user, project).most_seconds
    return recipe


def _show(request: Request, form: RecipeForm, **context: object) -> HttpResponse:
    if form.errors:
        form.forget_credentials()
    return render(
        request, "console/recipe.html", {"form": form, **context}, status=422 if form.errors else 200
    )
