"""How every form is drawn, allauth's included, and the fields that several have."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from django import forms
from django.forms.renderers import TemplatesSetting

from podbay.accounts.models import User
from workspaces.errors import OverQuota, Refusal
from workspaces.fleet.models import Usable
from workspaces.models import Host, MachineType, Project
from workspaces.recipes.durations import read_duration, write_duration
from workspaces.sessions.offers import Offer
from workspaces.wording import counted, duration, size

REFUSED = "refused"


class Renderer(TemplatesSetting):
    form_template_name = "console/forms/form.html"
    field_template_name = "console/forms/field.html"


class Cards(forms.RadioSelect):
    """Radio buttons whose labels are pairs of a title and a description."""

    template_name = "console/forms/cards.html"

    def create_option(self, name: str, value: Any, label: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Make one card, which cannot be chosen if it would be refused."""
        option = super().create_option(name, value, label, *args, **kwargs)
        option["attrs"]["disabled"] = label.tone == REFUSED and not option["selected"]
        return option


class Card:
    def __init__(self, title: str, description: str = "", *, note: str = "", tone: str = "") -> None:
        self.title, self.description, self.note, self.tone = title, description, note, tone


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


def time_limit_field() -> Duration:
    """Make the field for a session's time limit, which may be left blank."""
    return Duration(
        label="Time limit",
        help_text="The session stops then; files and packages are kept.",
        required=False,
        widget=forms.TextInput({"placeholder": "the longest allowed", "autocapitalize": "off"}),
    )


def show_offers(form: forms.BaseForm, offers: list[Offer]) -> None:
    """Say on each machine type's card when it would start and for how long, or why it would not."""
    usable = Host.objects.most_usable()
    cast(forms.ChoiceField, form.fields["machine_type"]).choices = [
        (each.machine_type.name, _offer_card(each, usable)) for each in offers
    ]


def offer_projects(form: forms.BaseForm, user: User) -> None:
    """Fill in the form's `project`, or take it away from somebody who has only their own."""
    projects = sorted(Project.objects.open_to(user), key=lambda each: not each.personal_for_id)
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
        required=False, help_text="It gets the project's /storage, variables and secrets."
    )


def _offer_card(offer: Offer, usable: Usable) -> Card:
    kind = offer.machine_type
    if offer.refusal:
        note, tone = (
            "Over the quota" if isinstance(offer.refusal, OverQuota) else "Too large for any host",
            REFUSED,
        )
    elif offer.wait_seconds is None:
        note, tone = "Must wait", "queued"
    elif offer.wait_seconds:
        note, tone = f"Starts within {duration(math.ceil(offer.wait_seconds / 60) * 60)}", "queued"
    else:
        note, tone = "Starts now", "running"
    longest = "" if offer.refusal else f"\nFor up to {duration(offer.cut_to_seconds or offer.most_seconds)}"
    return Card(kind.name, _describe(kind, usable) + longest, note=note, tone=tone)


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
