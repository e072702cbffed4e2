"""How every form is drawn, allauth's included."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.forms.renderers import TemplatesSetting

from workspaces.errors import Refusal


class Renderer(TemplatesSetting):
    form_template_name = "console/forms/form.html"
    field_template_name = "console/forms/field.html"


class Cards(forms.RadioSelect):
    """Radio buttons whose labels are pairs of a title and a description."""

    template_name = "console/forms/cards.html"


class Card:
    def __init__(self, title: str, description: str = "") -> None:
        self.title, self.description = title, description


@contextmanager
def refusals_beside_fields(form: forms.BaseForm) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        form.add_error(refusal.field if refusal.field in form.fields else None, str(refusal))
