"""`podbay admin machine-types`, `images` and `gallery`."""

from typing import Annotated

import typer

from podbay.api.schemas.catalog import (
    ImageChange,
    ImageOut,
    MachineTypeChange,
    MachineTypeOut,
    NewGalleryEntry,
    NewMachineType,
    TemplateOut,
)
from podbay.cli.admin.common import admin_api, command_group, read_amount, read_gib, show_table
from podbay.cli.client import path_segment
from podbay.cli.options import Image, MachineType, Ref, seconds_in
from podbay.cli.output import AsJson, show
from workspaces.recipes.durations import read_duration
from workspaces.wording import duration, size

machine_types = command_group("The sizes of machine that people can choose.")
images = command_group("The images that people can choose.")
gallery = command_group("Repositories that everyone is offered beside the templates.")

Number = Annotated[str | None, typer.Option(metavar="NUMBER")]
RequiredNumber = Annotated[str, typer.Option(metavar="NUMBER")]


@machine_types.command("list")
def list_machine_types(as_json: AsJson = False) -> None:
    """List the machine types."""

    def row(each: MachineTypeOut) -> list[object]:
        amounts = [f"{each.cores:g}", size(each.memory_bytes), duration(each.time_limit_seconds)]
        return [each.name, _status(each), each.ipus, *amounts]

    headings = ["NAME", "STATUS", "IPUS", "CORES", "MEMORY", "TIME LIMIT"]
    show_table(admin_api().list_all("/machine-types", MachineTypeOut), headings, row, as_json)


@machine_types.command()
def create(
    name: str,
    ipus: Annotated[int, typer.Option(help="0, or a power of two.")],
    cores: RequiredNumber,
    memory_gib: RequiredNumber,
    time_limit: Annotated[str, typer.Option(help="Such as 6h or 90m.")] = "6h",
    as_json: AsJson = False,
) -> None:
    """Add a machine type."""
    body = NewMachineType(
        name=name,
        ipus=ipus,
        cores=read_amount(cores, "--cores"),
        memory_bytes=read_gib(memory_gib, "--memory-gib"),
        time_limit_seconds=read_duration(time_limit, field="time_limit_seconds"),
    )
    _show(admin_api().post("/machine-types", MachineTypeOut, body), as_json)


@machine_types.command()
def change(
    name: str,
    ipus: Annotated[int | None, typer.Option(help="0, or a power of two.")] = None,
    cores: Number = None,
    memory_gib: Number = None,
    time_limit: Annotated[str | None, typer.Option(help="Such as 6h or 90m.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a machine type, for later starts."""
    body = MachineTypeChange(
        ipus=ipus,
        cores=None if cores is None else read_amount(cores, "--cores"),
        memory_bytes=None if memory_gib is None else read_gib(memory_gib, "--memory-gib"),
        time_limit_seconds=seconds_in(time_limit),
    )
    _change_machine_type(name, body, as_json)


@machine_types.command("enable")
def enable_machine_type(name: str, as_json: AsJson = False) -> None:
    """Offer a machine type."""
    _change_machine_type(name, MachineTypeChange(enabled=True), as_json)


@machine_types.command("disable")
def disable_machine_type(name: str, as_json: AsJson = False) -> None:
    """Stop offering a machine type. Live sessions run on."""
    _change_machine_type(name, MachineTypeChange(enabled=False), as_json)


@images.command("list")
def list_images(as_json: AsJson = False) -> None:
    """List the images."""

    def row(image: ImageOut) -> list[object]:
        return [image.name, _status(image), image.description]

    show_table(admin_api().list_all("/images", ImageOut), ["NAME", "STATUS", "DESCRIPTION"], row, as_json)


@images.command()
def describe(name: str, description: str, as_json: AsJson = False) -> None:
    """Set what people read about an image."""
    _change_image(name, ImageChange(description=description), as_json)


@images.command("enable")
def enable_image(name: str, as_json: AsJson = False) -> None:
    """Offer an image."""
    _change_image(name, ImageChange(enabled=True), as_json)


@images.command("disable")
def disable_image(name: str, as_json: AsJson = False) -> None:
    """Stop offering an image. Live sessions run on."""
    _change_image(name, ImageChange(enabled=False), as_json)


@gallery.command("list")
def list_gallery(as_json: AsJson = False) -> None:
    """List the repositories in the gallery."""

    def row(entry: TemplateOut) -> list[object]:
        return [entry.slug, entry.title, entry.repository]

    show_table(
        admin_api().list_all("/gallery", TemplateOut), ["TEMPLATE", "TITLE", "REPOSITORY"], row, as_json
    )


@gallery.command()
def add(
    title: str,
    repository: str,
    summary: Annotated[str | None, typer.Option(help="A sentence on what it teaches.")] = None,
    ref: Ref = None,
    image: Image = None,
    machine_type: MachineType = None,
    as_json: AsJson = False,
) -> None:
    """Add a repository, or a link to a folder or a notebook in one."""
    body = NewGalleryEntry(
        title=title, repository=repository, summary=summary, ref=ref, image=image, machine_type=machine_type
    )
    entry = admin_api().post("/gallery", TemplateOut, body)
    show(entry, f"Added {entry.title} as the template {entry.slug}.", as_json)


@gallery.command()
def remove(template: str, as_json: AsJson = False) -> None:
    """Take a repository out of the gallery. Workspaces that were made from it stay."""
    admin_api().delete(f"/gallery/{path_segment(template)}")
    show({"slug": template, "removed": True}, f"Removed {template}.", as_json)


def _change_machine_type(name: str, change: MachineTypeChange, as_json: bool) -> None:
    _show(admin_api().call("PATCH", f"/machine-types/{path_segment(name)}", MachineTypeOut, change), as_json)


def _change_image(name: str, change: ImageChange, as_json: bool) -> None:
    _show(admin_api().call("PATCH", f"/images/{path_segment(name)}", ImageOut, change), as_json)


def _status(entry: MachineTypeOut | ImageOut) -> str:
    return "enabled" if entry.enabled else "disabled"


def _show(entry: MachineTypeOut | ImageOut, as_json: bool) -> None:
    show(entry, f"Saved {entry.name}, which is {_status(entry)}.", as_json)
