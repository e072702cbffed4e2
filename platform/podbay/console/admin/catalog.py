"""Machine types, images, and the gallery."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST, require_safe

from podbay.console.admin.fields import Gibibytes, identifier
from podbay.console.admin.pages import ask, show
from podbay.console.fields import Card, Cards, Duration, code_field, machine_type_field
from podbay.console.pages import Request, page_of, posted
from workspaces.catalog import actions as catalog
from workspaces.catalog import gallery
from workspaces.models import GalleryEntry, Image, MachineType
from workspaces.wording import GIB

_LATER_STARTS = "This applies to later starts. Sessions that are live keep what they have."


def _enabled() -> forms.TypedChoiceField:
    choices = [
        (True, Card("Enabled", "People can choose it.")),
        (False, Card("Disabled", "It cannot start.")),
    ]
    return forms.TypedChoiceField(
        label="Availability", widget=Cards, choices=choices, coerce=lambda value: value == "True"
    )


class MachineTypeForm(forms.Form):
    name = identifier("As in IPUx8. It cannot be changed later.")
    ipus = forms.TypedChoiceField(
        label="Simulated IPUs", coerce=int, choices=[(size, size) for size in catalog.PARTITION_SIZES]
    )
    cores = forms.FloatField()
    memory_bytes = Gibibytes(label="Memory, in GiB")
    time_limit_seconds = Duration(
        label="Time limit", help_text="The longest that can be asked for, as in 6 h."
    )
    enabled = _enabled()


class ImageForm(forms.Form):
    description = forms.CharField(required=False, help_text="Shown to whoever chooses an image.")
    enabled = _enabled()


class GalleryForm(forms.Form):
    title = forms.CharField(widget=forms.TextInput({"autofocus": True}))
    summary = forms.CharField(required=False, help_text="A sentence on what it teaches.")
    repository = code_field("Git repository", "A link to a folder or a notebook opens there.", required=True)
    ref = code_field("Ref", "A branch, tag or commit.", "default branch")
    machine_type = machine_type_field()
    image = code_field("Image", placeholder="the default")


@require_safe
def index(request: Request) -> HttpResponse:
    """List the machine types, the images and the gallery."""
    page = page_of(request, MachineType.objects.all())
    return show(
        request,
        "catalog",
        "catalog",
        page=page,
        images=Image.objects.listed(),
        gallery=GalleryEntry.objects.all(),
    )


def create_machine_type(request: Request) -> HttpResponse:
    """Ask for a new machine type, and add it."""

    def act(**fields: Any) -> HttpResponse:
        return _saved(request, catalog.create_machine_type(actor=request.user, **fields))

    usual = {"ipus": 2, "cores": 4, "memory_bytes": 12 * GIB, "time_limit_seconds": 6 * 3600, "enabled": True}
    form = MachineTypeForm(posted(request), initial=usual)
    return ask(request, "catalog", form, act, title="Add a machine type", button="Add")


def change_machine_type(request: Request, name: str) -> HttpResponse:
    """Show a machine type's form, and save it."""
    machine_type = get_object_or_404(MachineType, name=name)

    def act(**fields: Any) -> HttpResponse:
        catalog.change_machine_type(machine_type, actor=request.user, **fields)
        return _saved(request, machine_type)

    form = MachineTypeForm(posted(request), initial=vars(machine_type))
    del form.fields["name"]
    return ask(request, "catalog", form, act, title=name, intro=_LATER_STARTS, button="Save")


def change_image(request: Request, name: str) -> HttpResponse:
    """Show an image's form, and save it."""
    image = get_object_or_404(Image.objects.listed(), name=name)

    def act(**fields: Any) -> HttpResponse:
        catalog.change_image(image, actor=request.user, **fields)
        return _saved(request, image)

    form = ImageForm(posted(request), initial=vars(image))
    return ask(request, "catalog", form, act, title=name, intro=_LATER_STARTS, button="Save")


def add_to_gallery(request: Request) -> HttpResponse:
    """Ask for a repository, and add it to the gallery."""

    def act(**fields: Any) -> HttpResponse:
        messages.success(request, f"Added {gallery.add(actor=request.user, **fields).title} to the gallery.")
        return redirect("admin:catalog")

    return ask(
        request, "catalog", GalleryForm(posted(request)), act, title="Add to the gallery", button="Add"
    )


@require_POST
def remove_from_gallery(request: Request, slug: str) -> HttpResponse:
    """Take a repository out of the gallery."""
    entry = get_object_or_404(GalleryEntry, slug=slug)
    gallery.remove(entry, actor=request.user)
    messages.success(request, f"Removed {entry.title} from the gallery.")
    return redirect("admin:catalog")


def _saved(request: Request, row: MachineType | Image) -> HttpResponse:
    messages.success(request, f"Saved {row}.")
    return redirect("admin:catalog")
