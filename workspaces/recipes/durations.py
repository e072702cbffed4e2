"""Lengths of time as people type them: `6h`, `90 min`, `1 h 30 min`, `1,5 hours`."""

import re

from workspaces.errors import Invalid

MAX_LENGTH = 100

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(
    r"\s*(\d{1,9}(?:[.,]\d{1,9})?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
)


def read_duration(text: str, *, field: str) -> int:
    """Read a length of time as seconds, or raise `Invalid` for `field`."""
    text = text.strip().lower()
    parts = _PART.findall(text) if len(text) <= MAX_LENGTH else []
    if not parts or _PART.sub("", text):
        raise Invalid(
            "invalid_duration",
            "This is not a length of time.",
            "Give a unit, as in 6 h or 90 min.",
            field=field,
        )
    if unclear := re.search(r"[1-9]\d*,\d{3}(?!\d)", text):
        raise Invalid(
            "invalid_duration",
            f"The comma in {unclear[0]} may mark thousands or a fraction.",
            "Leave it out, or write a point.",
            field=field,
        )
    return round(sum(float(number.replace(",", ".")) * _SECONDS[unit[0]] for number, unit in parts))


def write_duration(seconds: int) -> str:
    """Write a length of time exactly, so that reading it gives the same number."""
    amounts = (seconds // 3600, "h"), (seconds // 60 % 60, "min"), (seconds % 60, "s")
    return " ".join(f"{amount} {unit}" for amount, unit in amounts if amount) or "0 s"
