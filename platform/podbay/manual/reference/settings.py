"""Every `PODBAY_*` variable: its meaning from `descriptions.toml`, and its default from the code."""

import logging

from pydantic_core import PydanticUndefined

from podbay.manual.reference.markup import definition
from podbay.settings import names

log = logging.getLogger("mkdocs.plugins.podbay")  # a warning here fails a strict build


def markdown() -> str:
    """Write a section for each group of settings, and warn of any setting that has no description."""
    sections = names.descriptions()
    described = {name for section in sections.values() for name in section}
    for name in sorted(names.FIELDS.keys() - described - names.INTERNAL):
        log.warning("Describe %s%s in platform/podbay/settings/descriptions.toml.", names.PREFIX, name)
    parts = []
    for title, section in sections.items():
        parts.append(f"## {title}")
        parts += [definition(f"`{_with_default(name)}`", meaning) for name, meaning in section.items()]
    return "\n\n".join(parts)


def _with_default(name: str) -> str:
    """Write `PODBAY_NAME=default`, or the name alone if the default is no constant."""
    default = names.FIELDS[name].default if name in names.FIELDS else None
    if default is PydanticUndefined or default in (None, "", []):
        return f"{names.PREFIX}{name}"
    return f"{names.PREFIX}{name}={str(default).lower() if isinstance(default, bool) else default}"
