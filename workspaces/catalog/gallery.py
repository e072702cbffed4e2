"""What the gallery offers: the operator's repositories, and the quickstarts that come with Podbay."""

from itertools import count

from django.utils.text import slugify

from workspaces.access.users import User
from workspaces.catalog.choices import choose_image, choose_machine_type
from workspaces.changes.audit import record
from workspaces.changes.locks import installation_locked
from workspaces.errors import Invalid
from workspaces.models import GalleryEntry
from workspaces.policy import policy
from workspaces.recipes.images import name_in_recipes
from workspaces.recipes.repository import Reach, read_repository
from workspaces.recipes.templates import Template, all_templates
from workspaces.recipes.text import read_line

_COPIED = ("slug", "title", "summary", "repository", "ref", "image", "machine_type")


def offered() -> dict[str, Template]:
    """List all that the gallery shows, by slug."""
    own = {row["slug"]: Template(**row, order=0) for row in GalleryEntry.objects.values(*_COPIED)}
    return own | all_templates()


def choose(slug: str) -> Template:
    """Find a template by its slug, or refuse with the choices."""
    templates = offered()
    if slug not in templates:
        remedy = f"Choose one of: {', '.join(templates)}."
        raise Invalid("unknown_template", "There is no such template.", remedy, field="template")
    return templates[slug]


@installation_locked()
def add(
    title: str,
    repository: str,
    *,
    actor: User,
    summary: str = "",
    ref: str = "",
    image: str = "",
    machine_type: str = "",
) -> GalleryEntry:
    """Add a repository. Its address is kept as it was given, so that a link to a notebook opens that one."""
    source = read_repository(repository, ref, Reach())
    if source.credential or not source.address:
        detail = (
            "Everyone would see the token in that address." if source.address else "The address is empty."
        )
        raise Invalid("invalid_repository", detail, "Give a repository's plain address.", field="repository")
    if not (title := read_line(title, field="title", limit=100)):
        raise Invalid(
            "invalid_title", "The title is empty.", "Type what the gallery should show.", field="title"
        )
    chosen, alias = choose_image(image or policy.default_image)
    stem, taken = slugify(title)[:90] or "repository", offered()
    slugs = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    entry = GalleryEntry.objects.create(
        slug=next(slug for slug in slugs if slug not in taken),
        title=title,
        summary=read_line(summary, field="summary", limit=300),
        repository=repository.strip(),
        ref=source.ref,
        image=name_in_recipes(chosen.name, alias),
        machine_type=choose_machine_type(machine_type or policy.default_machine_type).name,
    )
    record("gallery.added", actor=actor, slug=entry.slug, repository=source.address)
    return entry


@installation_locked()
def remove(entry: GalleryEntry, *, actor: User) -> None:
    GalleryEntry.objects.filter(pk=entry.pk).delete()
    record("gallery.removed", actor=actor, slug=entry.slug)
