"""The form that creates a workspace or changes one."""

from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from podbay.accounts.people import reach_of
from podbay.console.fields import Card, Cards, refusals_beside_fields
from podbay.console.pages import Request, signed_in
from podbay.console.workspaces import find_workspace, follow_then_open
from workspaces.errors import Refusal
from workspaces.lifecycle import workspaces
from workspaces.models import Image, MachineType, Workspace
from workspaces.policy import policy
from workspaces.recipes.durations import read_duration, write_duration
from workspaces.recipes.packages import split_packages
from workspaces.recipes.repository import without_credentials
from workspaces.recipes.templates import all_templates
from workspaces.wording import counted, size


def _text(label: str, help_text: str, placeholder: str = "") -> forms.CharField:
    attributes = {"placeholder": placeholder, "autocapitalize": "off", "spellcheck": "false"}
    return forms.CharField(
        label=label, help_text=help_text, required=False, widget=forms.TextInput(attributes)
    )


class RecipeForm(forms.Form):
    """Only collects text. The engine judges it, so that the console and the API refuse the same things."""

    name = forms.CharField(
        help_text="A name alone is enough; the rest has defaults.",
        error_messages={"required": "The name is empty. Type any name you like."},
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}),
    )
    repository = _text(
        "Git repository", "Leave it empty for an empty folder.", "https://github.com/owner/name"
    )
    ref = _text("Ref", "A branch, tag or commit.", "default branch")
    machine_type = forms.ChoiceField(widget=Cards, required=False, help_text="The IPUs are simulated.")
    image = forms.ChoiceField(widget=Cards, required=False)
    requirements_file = _text(
        "Requirements file", "A path in the repository.", "requirements.txt, if there is one"
    )
    pip_packages = forms.CharField(
        label="Extra pip packages",
        help_text="One a line, such as pandas==2.2.",
        required=False,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false", "autocapitalize": "off"}),
    )
    interface = forms.ChoiceField(
        widget=Cards,
        required=False,
        choices=[(value, Card(label)) for value, label in Workspace.Interface.choices],
    )
    time_limit_seconds = _text("Time limit", "The session stops then; files and packages are kept.")

    def __init__(self, data: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        machine_types = list(MachineType.objects.filter(enabled=True))
        cast(forms.ChoiceField, self.fields["machine_type"]).choices = [
            (each.name, Card(each.name, _describe(each))) for each in machine_types
        ]
        cast(forms.ChoiceField, self.fields["image"]).choices = [
            (image.name, Card(image.name, image.description)) for image in Image.objects.filter(enabled=True)
        ]
        limits = {each.time_limit_seconds for each in machine_types}
        if len(limits) == 1:
            self.initial.setdefault("time_limit_seconds", write_duration(limits.pop()))
        self.fields["time_limit_seconds"].widget.attrs["placeholder"] = "the longest allowed"

    def clean_time_limit_seconds(self) -> int | None:
        text = self.cleaned_data["time_limit_seconds"]
        try:
            return read_duration(text, field="time_limit_seconds") if text else None
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None

    def clean_pip_packages(self) -> list[str]:
        return split_packages(self.cleaned_data["pip_packages"])

    def recipe(self) -> workspaces.Recipe:
        defaulted = ("machine_type", "image", "interface", "time_limit_seconds")
        given = self.cleaned_data.items()
        return cast(
            workspaces.Recipe,
            {name: value for name, value in given if name not in defaulted or value not in ("", None)},
        )

    def forget_credentials(self) -> None:
        """A password that was pasted inside an address must not come back in the page."""
        self.data = {name: without_credentials(value) for name, value in self.data.items()}


@signed_in
@require_http_methods(["GET", "POST"])
def create(request: Request) -> HttpResponse:
    template = all_templates().get(request.GET.get("template", ""))
    initial = {"machine_type": policy.default_machine_type, "image": policy.default_image, "interface": "lab"}
    if template:
        initial |= {"name": template.title, "machine_type": template.machine_type, "image": template.image}
    form = RecipeForm(request.POST if request.method == "POST" else None, initial)
    if template:
        del form.fields["repository"], form.fields["ref"]
    if form.is_valid():
        with refusals_beside_fields(form):
            slug, reach = template.slug if template else "", reach_of(request.user)
            return follow_then_open(
                workspaces.create(form.recipe(), actor=request.user, reach=reach, template=slug)
            )
    return _show(request, form, template=template)


@signed_in
@require_http_methods(["GET", "POST"])
def edit(request: Request, id: UUID) -> HttpResponse:
    workspace = find_workspace(request, id)
    initial = {
        **{
            name: getattr(workspace, name)
            for name in ("name", "repository", "ref", "requirements_file", "interface")
        },
        "machine_type": workspace.machine_type_id,
        "image": workspace.image_id,
        "pip_packages": "\n".join(workspace.pip_packages),
        "time_limit_seconds": write_duration(workspace.time_limit_seconds),
    }
    form = RecipeForm(request.POST if request.method == "POST" else None, initial)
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


def _show(request: Request, form: RecipeForm, **context: object) -> HttpResponse:
    if form.errors:
        form.forget_credentials()
    return render(
        request, "console/recipe.html", {"form": form, **context}, status=422 if form.errors else 200
    )


def _describe(machine_type: MachineType) -> str:
    ipus = counted(machine_type.ipus, "IPU") if machine_type.ipus else "No IPUs"
    return f"{ipus}\n{counted(machine_type.cores, 'core')}, {size(machine_type.memory_bytes)}"
