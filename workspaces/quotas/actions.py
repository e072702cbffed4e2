"""Setting quotas. `workspaces.quotas.allowances` applies them."""

from dataclasses import replace
from typing import Any

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Invalid
from workspaces.models import Project, Quota
from workspaces.quotas.allowances import Limits

_LARGEST = {"ipus": 10**6, "ipu_hours": 10**9, "workspaces": 10**6, "disk_bytes": 2**60}


@exclusive()
def set_quota(holder: User | Project, limits: Limits, *, actor: User | None) -> None:
    """Applies to later starts; sessions that already run keep their IPUs."""
    for field, amount in vars(limits).items():
        if amount is not None and not 0 <= amount <= _LARGEST[field]:
            detail = "A quota cannot be negative." if amount < 0 else "That quota is too large."
            raise Invalid(
                "invalid_quota", detail, "Give another amount, or none for the default.", field=field
            )
    key = _key(holder)
    Quota.objects.update_or_create(vars(limits), None, **{key: holder})
    details = {key: str(holder), **vars(limits)}
    record("quota.changed", actor=actor, **details)


@exclusive()
def change_quota(holder: User | Project, changes: dict[str, Any], *, actor: User | None) -> None:
    """Set the amounts that are named, and keep the rest."""
    current = Limits().overridden_by(Quota.objects.filter(**{_key(holder): holder}).first())
    set_quota(holder, replace(current, **changes), actor=actor)


def _key(holder: User | Project) -> str:
    return "project" if isinstance(holder, Project) else "user"
