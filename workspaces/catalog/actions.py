"""Changes to what people can choose from. Sessions keep what they started with."""

import re
from typing import Any

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import installation_locked
from workspaces.errors import Conflict, Invalid
from workspaces.models import Image, MachineType
from workspaces.policy import MIN_TIME_LIMIT_SECONDS, policy
from workspaces.recipes.text import read_line
from workspaces.sessions.kinds import Kind
from workspaces.wording import GIB, duration

PARTITION_SIZES = (0, 1, 2, 4, 8, 16, 32, 64)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}")


@installation_locked()
def create_machine_type(name: str, *, actor: User | None, **fields: Any) -> MachineType:
    """Add a machine type, after checking its name and its amounts."""
    if not _NAME.fullmatch(name):
        remedy = "Use up to 40 letters, digits, dots and dashes, as in IPUx8."
        raise Invalid("invalid_name", "That cannot be a machine type's name.", remedy, field="name")
    if name.lower() == Kind.FILES or MachineType.objects.filter(name__iexact=name).exists():
        raise Conflict("name_taken", f"The name {name} is in use.", "Choose another name.", field="name")
    _check(fields)
    record("machine_type.created", actor=actor, name=name, **fields)
    return MachineType.objects.create(name=name, **fields)


@installation_locked()
def change_machine_type(machine_type: MachineType, *, actor: User | None, **fields: Any) -> None:
    """Change the given fields of a machine type. The default one cannot be disabled."""
    changes = _changes(machine_type, fields)
    _check(changes)
    if changes.get("enabled") is False and machine_type.name.lower() == policy.default_machine_type.lower():
        raise _is_the_default(machine_type, "PODBAY_DEFAULT_MACHINE_TYPE")
    _save(machine_type, changes, "machine_type.changed", actor)


@installation_locked()
def change_image(image: Image, *, actor: User | None, **fields: Any) -> None:
    """Change the given fields of an image. The default one cannot be disabled."""
    if "description" in fields:
        fields["description"] = read_line(fields["description"], field="description", limit=200)
    changes = _changes(image, fields)
    if changes.get("enabled") is False and image.name == policy.default_image:
        raise _is_the_default(image, "PODBAY_DEFAULT_IMAGE")
    _save(image, changes, "image.changed", actor)


def _check(fields: dict[str, Any]) -> None:
    if fields.get("ipus", 0) not in PARTITION_SIZES:
        sizes = ", ".join(map(str, PARTITION_SIZES))
        raise Invalid("invalid_ipus", "A POD cannot be split that way.", f"Use one of {sizes}.", field="ipus")
    shortest, longest = MIN_TIME_LIMIT_SECONDS, policy.max_session_seconds
    for field, least, most, in_words in (
        ("cores", 0.1, 4096, "0.1 to 4096 cores"),
        ("memory_bytes", GIB // 4, 65536 * GIB, "0.25 GiB to 65536 GiB"),
        ("time_limit_seconds", shortest, longest, f"{duration(shortest)} to {duration(longest)}"),
    ):
        if not least <= fields.get(field, least) <= most:
            raise Invalid(f"invalid_{field}", "That is out of range.", f"Use {in_words}.", field=field)


def _changes(row: MachineType | Image, fields: dict[str, Any]) -> dict[str, Any]:
    row.refresh_from_db()
    return {name: value for name, value in fields.items() if getattr(row, name) != value}


def _save(row: MachineType | Image, changes: dict[str, Any], kind: str, actor: User | None) -> None:
    if changes:
        type(row).objects.filter(pk=row.pk).update(**changes)
        row.refresh_from_db()
        record(kind, actor=actor, name=row.name, **changes)


def _is_the_default(row: MachineType | Image, setting: str) -> Conflict:
    return Conflict(
        "is_the_default",
        f"{row} is what a new workspace gets unless it names another.",
        f"Set {setting} to another one first.",
        field="enabled",
    )
