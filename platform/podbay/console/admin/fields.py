"""Fields that several of the administrators' forms have. They collect; the actions check."""

from collections.abc import Iterable
from typing import Any

from django import forms

from workspaces.wording import GIB


class Gibibytes(forms.FloatField):
    """Typed in GiB, and given in bytes."""

    def prepare_value(self, value: Any) -> Any:
        return f"{value / GIB:.15g}" if isinstance(value, int) else value

    def clean(self, value: Any) -> int | None:
        amount = super().clean(value)
        return None if amount is None else round(min(max(amount, -1), 2**40) * GIB)


class ReasonForm(forms.Form):
    reason = forms.CharField(
        required=False,
        help_text="Optional. Whoever loses a session sees it.",
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}),
    )


def identifier(help_text: str) -> forms.CharField:
    attributes = {"autofocus": True, "autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}
    return forms.CharField(help_text=help_text, widget=forms.TextInput(attributes))


def text_filter(label: str) -> forms.CharField:
    widget = forms.TextInput({"autocapitalize": "off", "spellcheck": "false"})
    return forms.CharField(label=label, required=False, widget=widget)


def choice_filter(label: str, values: Iterable[str]) -> forms.ChoiceField:
    choices = [("", "Any"), *((value, value.capitalize()) for value in values)]
    return forms.ChoiceField(label=label, required=False, choices=choices)
