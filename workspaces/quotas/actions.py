"""Setting quotas. `workspaces.quotas.allowances` applies them."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Invalid
from workspaces.models import Project, Quota
from workspaces.quotas.allowances import Limits

_LARGEST = {"ipus": 10**6, "ipu_hours": 10**9, "workspaces": 10**6, "disk_bytes": 2**60}


def set_quota(holder: User | Project, limits: Limits, *, actor: User | None) -> None:
    """Replace a person's or a project's quota. Sessions that already run keep their IPUs."""
    for field, amount in vars(limits).items():
        if amount is not None and not 0 <= amount <= _LARGEST[field]:
            detail = "A quota cannot be negative." if amount < 0 else "That quota is too large."
            raise Invalid(
                "invalid_quota", detail, "Give another amount, or none for the default.", field=field
            )
    column = _column(holder)
    with _locked(holder):
        Quota.objects.update_or_create(vars(limits), None, **{column: holder})
        details = {column: str(holder), **vars(limits)}
        record("quota.changed", actor=actor, **details)


def change_quota(holder: User | Project, changes: dict[str, Any], *, actor: User | None) -> None:
    """Set the amounts that are named, and keep the rest."""
    with _locked(holder):
        current = Limits().overridden_by(Quota.objects.filter(**{_column(holder): holder}).first())
        set_quota(holder, replace(current, **changes), actor=actor)


def _column(holder: User | Project) -> str:
    return "project" if isinstance(holder, Project) else "user"


def _locked(holder: User | Project) -> AbstractContextManager[None]:
    return locked(projects=[holder.pk]) if isinstance(holder, Project) else locked(users=[holder.pk])
