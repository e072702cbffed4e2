from typing import Annotated

import typer

from podbay.cli.admin.common import call, gib_as_bytes, group, list_all, read_amount, show_table
from podbay.cli.client import Json, given, segment
from podbay.cli.output import AsJson, show
from podbay.cli.workspaces import Image, MachineType, Ref
from workspaces.recipes.durations import read_duration
from workspaces.wording import duration, size

machine_types = group("The sizes of machine that people can choose.")
images = group("The images that people can choose.")
gallery = group("Repositories that everyone is offered beside the templates.")

Number = Annotated[str | None, typer.Option(metavar="NUMBER")]
RequiredNumber = Annotated[str, typer.Option(metavar="NUMBER")]


@machine_types.command("list")
def list_machine_types(as_json: AsJson = False) -> None:
    """List the machine types."""

    def row(each: Json) -> list[object]:
        amounts = [f"{each['cores']:g}", size(each["memory_bytes"]), duration(each["time_limit_seconds"])]
        return [each["name"], _status(each), each["ipus"], *amounts]

    headings = ["NAME", "STATUS", "IPUS", "CORES", "MEMORY", "TIME LIMIT"]
    show_table(list_all("/machine-types"), headings, row, as_json)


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
    _show(
        call("POST", "/machine-types", {"name": name, **_size(ipus, cores, memory_gib, time_limit)}), as_json
    )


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
    _change("machine-types", name, _size(ipus, cores, memory_gib, time_limit), as_json)


@machine_types.command("enable")
def enable_machine_type(name: str, as_json: AsJson = False) -> None:
    """Offer a machine type."""
    _change("machine-types", name, {"enabled": True}, as_json)


@machine_types.command("disable")
def disable_machine_type(name: str, as_json: AsJson = False) -> None:
    """Stop offering a machine type. Live sessions run on."""
    _change("machine-types", name, {"enabled": False}, as_json)


@images.command("list")
def list_images(as_json: AsJson = False) -> None:
    """List the images."""

    def row(image: Json) -> list[object]:
        return [image["name"], _status(image), image["description"]]

    show_table(list_all("/images"), ["NAME", "STATUS", "DESCRIPTION"], row, as_json)


@images.command()
def describe(name: str, description: str, as_json: AsJson = False) -> None:
    """Set what people read about an image."""
    _change("images", name, {"description": description}, as_json)


@images.command("enable")
def enable_image(name: str, as_json: AsJson = False) -> None:
    """Offer an image."""
    _change("images", name, {"enabled": True}, as_json)


@images.command("disable")
def disable_image(name: str, as_json: AsJson = False) -> None:
    """Stop offering an image. Live sessions run on."""
    _change("images", name, {"enabled": False}, as_json)


@gallery.command("list")
def list_gallery(as_json: AsJson = False) -> None:
    """List the repositories in the gallery."""

    def row(entry: Json) -> list[object]:
        return [entry["slug"], entry["title"], entry["repository"]]

    show_table(list_all("/gallery"), ["TEMPLATE", "TITLE", "REPOSITORY"], row, as_json)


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
    body = given(
        title=title, repository=repository, summary=summary, ref=ref, image=image, machine_type=machine_type
    )
    entry = call("POST", "/gallery", body)
    show(entry, f"Added {entry['title']} as the template {entry['slug']}.", as_json)


@gallery.command()
def remove(template: str, as_json: AsJson = False) -> None:
    """Take a repository out of the gallery. Workspaces that were made from it stay."""
    call("DELETE", f"/gallery/{segment(template)}")
    show({"slug": template, "removed": True}, f"Removed {template}.", as_json)


def _size(ipus: int | None, cores: str | None, memory_gib: str | None, time_limit: str | None) -> Json:
    return given(
        ipus=ipus,
        cores=cores and read_amount(cores, "--cores"),
        memory_bytes=memory_gib and gib_as_bytes(memory_gib, "--memory-gib"),
        time_limit_seconds=time_limit and read_duration(time_limit, field="time_limit_seconds"),
    )


def _change(collection: str, name: str, changes: Json, as_json: bool) -> None:
    _show(call("PATCH", f"/{collection}/{segment(name)}", changes), as_json)


def _status(entry: Json) -> str:
    return "enabled" if entry["enabled"] else "disabled"


def _show(entry: Json, as_json: bool) -> None:
    show(entry, f"Saved {entry['name']}, which is {_status(entry)}.", as_json)
