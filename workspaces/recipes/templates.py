"""The quickstarts in `notebooks/`, each described by its `template.toml`."""

import tomllib
from dataclasses import dataclass
from functools import cache

from workspaces.paths import bundled


@dataclass(frozen=True)
class Template:
    """One quickstart."""

    slug: str
    title: str
    summary: str
    image: str
    machine_type: str
    order: int
    notebook: str = ""
    repository: str = ""
    ref: str = ""


@cache
def all_templates() -> dict[str, Template]:
    """Give the quickstarts by their slugs, in the order in which they are shown."""
    found = [
        Template(slug=file.parent.name, **tomllib.loads(file.read_text(encoding="utf-8")))
        for file in bundled("notebooks").glob("*/template.toml")
    ]
    return {template.slug: template for template in sorted(found, key=lambda template: template.order)}
