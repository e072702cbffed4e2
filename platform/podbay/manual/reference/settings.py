"""Every `PODBAY_*` variable: its meaning from `descriptions.toml`, and its default from the code."""

import logging

from pydantic_core import PydanticUndefined

from podbay.manual.reference.tables import table
from podbay.settings import names

log = logging.getLogger("mkdocs.plugins.podbay")  # a warning here fails a strict build


def markdown() -> str:
    sections = names.descriptions()
    described = {name for section in sections.values() for name in section}
    for name in sorted(names.FIELDS.keys() - described - names.INTERNAL):
        log.warning("Describe %s%s in platform/podbay/settings/descriptions.toml.", names.PREFIX, name)
    parts = []
    for title, section in sections.items():
        rows = ([f"`{names.PREFIX}{name}`", _default(name), meaning] for name, meaning in section.items())
        parts += [f"## {title}", table(["Variable", "Default", "Meaning"], rows)]
    return "\n\n".join(parts)


def _default(name: str) -> str:
    """A setting's default, if it is a constant. Any other is in the setting's description."""
    default = names.FIELDS[name].default if name in names.FIELDS else None
    if default is PydanticUndefined or default in (None, "", []):
        return ""
    return f"`{str(default).lower()}`" if isinstance(default, bool) else f"`{default}`"
