"""The row locks that changes take. Each lasts until the outermost transaction ends.

| Row | Guards |
|---|---|
| The installation | Lists that everybody shares: the catalogue, and the names of accounts and hosts |
| A user | Their account, and what counts against their quotas |
| A project | All that is in it: members, secrets, volumes, jobs, and the states of its sessions |
| The placement | Who gets which IPUs. See `workspaces.sessions.queue`. |

A change waits for them only in that order, so no two can deadlock. SQLite has no row locks: there, every
transaction that may write runs alone.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db import connection, transaction
from django.db.models import F, Model

from workspaces.models import Installation, Placement, Project


@contextmanager
def locked(*, users: Collection[int] = (), projects: Collection[UUID] = ()) -> Iterator[None]:
    """Open a transaction that holds these users and projects. Read what you will change only inside it."""
    with transaction.atomic():
        _wait_for(get_user_model(), users)
        _wait_for(Project, projects)
        yield


@contextmanager
def installation_locked() -> Iterator[None]:
    """Open a transaction that holds the installation's row."""
    with transaction.atomic():
        _wait_for(Installation, [Installation.current().pk])
        yield


@contextmanager
def locked_if_free(projects: Collection[UUID]) -> Iterator[set[UUID]]:
    """Open a transaction that holds those of the projects that nobody else does, and yield their ids.

    It never waits, so it may follow any other lock.
    """
    with transaction.atomic():
        free = Project.objects.filter(pk__in=projects).select_for_update(no_key=True, skip_locked=True)
        yield set(free.order_by().values_list("pk", flat=True))


@contextmanager
def placement_locked(seen_version: int | None = None) -> Iterator[bool]:
    """Open a transaction that holds the placement, and yield whether it was still at `seen_version`."""
    with transaction.atomic():
        yield _take_placement(seen_version)


def _take_placement(seen_version: int | None) -> bool:
    if seen_version is not None and Placement.objects.filter(version=seen_version).update(
        version=seen_version + 1
    ):
        return True
    Placement.objects.filter(pk=Placement.current().pk).update(version=F("version") + 1)
    return False


def _wait_for(model: type[Model], ids: Collection[object]) -> None:
    if ids and connection.features.has_select_for_update:
        # `no_key` lets others go on inserting rows that refer to these.
        rows = model._default_manager.filter(pk__in=ids).select_for_update(no_key=True)
        list(rows.order_by("pk").values_list("pk"))
