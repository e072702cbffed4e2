"""The names and values of variables and secrets."""

import re

from workspaces.errors import Invalid

MAX_VALUE_BYTES = 16 * 2**10

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_PODBAYS_OWN = re.compile(r"PATH|HOME|VIRTUAL_ENV|(PODBAY|IPUSIM|JUPYTER|JPY)_.*")


def read_variable_name(text: str) -> str:
    """Check a name, which must not be one that Podbay sets."""
    name = text.strip()
    if not _NAME.fullmatch(name):
        remedy = "Use up to 100 letters, digits and underscores, as in HF_TOKEN."
        raise Invalid("invalid_name", "That cannot be a variable's name.", remedy, field="name")
    if _PODBAYS_OWN.fullmatch(name):
        raise Invalid("invalid_name", f"Podbay sets {name} itself.", "Choose another name.", field="name")
    return name


def read_variable_value(text: str) -> str:
    """Trim a pasted value of one line. A key of several lines needs its last line break, and keeps it."""
    text = text.replace("\r\n", "\n").lstrip("\ufeff")
    value = text if "\n" in text.strip() else text.strip()
    if len(value.encode(errors="replace")) > MAX_VALUE_BYTES or re.search("[\0\ud800-\udfff]", value):
        detail = f"The value is over {MAX_VALUE_BYTES // 1024} KiB, or is not text."
        raise Invalid("invalid_value", detail, "Paste it again; encode binary data as Base64.", field="value")
    return value
