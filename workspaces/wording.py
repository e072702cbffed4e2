"""Amounts as people say them, and sentences that the console, the API, the client and the agent share."""

GIB = 2**30
WHAT_SHARING_EXPOSES = (
    "Every editor and owner of the project can then run code in this session, as you. They can read and "
    "change your home folder there, with any tokens, keys and history in it, can read your own secrets if "
    "it has them, and can keep what they copy."
)


def duration(seconds: float) -> str:
    """Write a length of time, as in "1 h 30 min". It rounds down, so that "at most 5 min" is always true."""
    hours, rest = divmod(max(0, int(seconds)), 3600)
    minutes, rest = divmod(rest, 60)
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    if minutes:
        return f"{minutes} min {rest} s" if rest and minutes < 5 else f"{minutes} min"
    return f"{rest} s"


def size(count: float) -> str:
    """Write a number of bytes, as in "1.5 GiB"."""
    for unit, factor in (("GiB", GIB), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= factor:
            return f"{round(count / factor, 1):g} {unit}"
    return f"{count:g} bytes"


def counted(count: float, noun: str) -> str:
    """Write a number with its noun, as in "1 IPU" or "4 IPUs"."""
    return f"{count:g} {noun}{'' if count == 1 else 's'}"


def overcommit_note(offered_bytes: int, usable_bytes: int) -> str:
    """A sentence to follow one about running out of memory, if a session's own limit need not be why."""
    if offered_bytes <= usable_bytes:
        return ""
    return f" Its host's sessions also share {size(usable_bytes)}; past that, the largest process is ended."
