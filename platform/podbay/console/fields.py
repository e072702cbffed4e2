"""How every form is drawn, allauth's included, and the fields that several have."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from django import forms
from django.forms.renderers import TemplatesSetting

from podbay.accounts.models import User
from workspaces.errors import Refusal
from workspaces.fleet.models import Usable
from workspaces.models import Host, MachineType, Project, Role
from workspaces.recipes.durations import read_duration, write_duration
from workspaces.wording import counted, size


class Renderer(TemplatesSetting):
    form_template_name = "console/forms/form.html"
    field_template_name = "console/forms/field.html"


class Cards(forms.RadioSelect):
    """Radio buttons whose labels are pairs of a title and a description."""

    template_name = "console/forms/cards.html"


class Card:
    def __init__(self, title: str, description: str = "") -> None:
        self.title, self.description = title, description


class Duration(forms.CharField):
    """Typed as `6 h`, and given in seconds."""

    def prepare_value(self, value: Any) -> Any:
        return write_duration(value) if isinstance(value, int) else value

    def clean(self, value: Any) -> int | None:
        """Read a length of time as seconds."""
        try:
            return read_duration(text, field="duration") if (text := super().clean(value)) else None
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None


def code_field(
    label: str, help_text: str = "", placeholder: str = "", *, required: bool = False
) -> forms.CharField:
    """Make a field of one line that a phone must not capitalise or correct."""
    attributes = {"placeholder": placeholder, "autocapitalize": "off", "spellcheck": "false"}
    return forms.CharField(
        label=label, help_text=help_text, required=required, widget=forms.TextInput(attributes)
    )


def code_area(label: str, help_text: str, rows: int) -> forms.CharField:
    """Make a field of several lines that a phone must not capitalise or correct."""
    widget = forms.Textarea(
        {"rows": rows, "spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}
    )
    return forms.CharField(label=label, help_text=help_text, required=False, strip=False, widget=widget)


def machine_type_field() -> forms.ChoiceField:
    """Make a field with a card for each machine type on offer."""

    def choices() -> list[tuple[str, Card]]:
        offered, usable = MachineType.objects.filter(enabled=True), Host.objects.most_usable()
        return [(each.name, Card(each.name, _describe(each, usable))) for each in offered]

    return forms.ChoiceField(
        widget=Cards, choices=choices, required=False, help_text="The IPUs are simulated."
    )


def offer_projects(form: forms.BaseForm, user: User) -> None:
    """Fill in the form's `project`, or take it away from somebody who has only their own."""
    projects = sorted(Project.objects.open_to(user, Role.EDITOR), key=lambda each: not each.personal_for_id)
    if len(projects) > 1:
        choices = [
            (str(each.id), f"{each} (personal)" if each.personal_for_id else each.name) for each in projects
        ]
        cast(forms.ChoiceField, form.fields["project"]).choices = choices
    else:
        del form.fields["project"]


def project_field() -> forms.ChoiceField:
    """Make the field that `offer_projects` fills in."""
    return forms.ChoiceField(
        required=False, help_text="Its members share it, and it gets the project's secrets."
    )


def _describe(machine_type: MachineType, usable: Usable) -> str:
    ipus = counted(machine_type.ipus, "IPU") if machine_type.ipus else "No IPUs"
    cores, memory_bytes = usable.of_cores(machine_type.cores), usable.of_memory(machine_type.memory_bytes)
    return f"{ipus}\n{counted(cores, 'core')}, {size(memory_bytes)}"


@contextmanager
def refusals_beside_fields(form: forms.BaseForm) -> Iterator[None]:
    """Turn a refusal into an error of the form, beside the field that it names."""
    try:
        yield
    except Refusal as refusal:
        form.add_error(refusal.field if refusal.field in form.fields else None, str(refusal))
