"""The quickstarts in `notebooks/`, each described by its `template.toml`."""

import tomllib
from dataclasses import dataclass
from functools import cache

from workspaces.errors import Invalid
from workspaces.paths import bundled


@dataclass(frozen=True)
class Template:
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
    found = [
        Template(slug=file.parent.name, **tomllib.loads(file.read_text(encoding="utf-8")))
        for file in bundled("notebooks").glob("*/template.toml")
    ]
    return {template.slug: template for template in sorted(found, key=lambda template: template.order)}


def read_template(slug: str) -> Template:
    try:
        return all_templates()[slug]
    except KeyError:
        raise Invalid(
            "unknown_template",
            "There is no such template.",
            f"Choose one of: {', '.join(all_templates())}.",
            field="template",
        ) from None
