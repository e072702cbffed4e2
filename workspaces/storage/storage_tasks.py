"""Work on workspaces' files, handed to the hosts of their pool."""

from collections import Counter
from typing import Any

from django.db.models import Q
from django.utils import timezone

from workspaces import protocol
from workspaces.changes import notifications
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict
from workspaces.models import Chore, Host, Move, Session, Workspace
from workspaces.policy import policy
from workspaces.wording import GIB

# Removals are counted apart, so that making room never waits for copies.
AT_ONCE = 10
AT_ONCE_FOR_A_PERSON = 4

REMOVALS = [Chore.Kind.PURGE, Chore.Kind.TRIM]


def add(kind: Chore.Kind, workspace: Workspace, **fields: Any) -> None:
    pool = workspace.storage_pool
    chore = Chore.objects.create(kind=kind, workspace=workspace, storage_pool=pool, **fields)
    for host in Host.objects.joined().filter(storage_pool=pool):
        notifications.wake_host(host.name, chore.id)


def require_a_host(pool: str) -> None:
    now = timezone.now()
    if all(host.is_silent(now) for host in Host.objects.joined().filter(storage_pool=pool)):
        raise Conflict(
            "files_out_of_reach", "No host that has the files answers.", "Try again when one is back."
        )


def chores_for(host: Host) -> list[protocol.StorageTaskOrder]:
    due = Chore.objects.filter(storage_pool=host.storage_pool, not_before__lte=timezone.now())
    due = due.filter(Q(host=host) | Q(host=None)).select_related("move", "workspace", "source")
    orders: list[protocol.StorageTaskOrder] = []
    under_way: Counter[object] = Counter()
    for chore in sorted(due.order_by("not_before"), key=lambda chore: chore.host_id is None):
        is_removal = chore.kind in REMOVALS
        persons = (is_removal, chore.workspace.owner_id)
        has_room = under_way[is_removal] < AT_ONCE and under_way[persons] < AT_ONCE_FOR_A_PERSON
        if chore.host_id or (has_room and _take(chore, host)):
            orders.append(_order(chore))
            under_way.update([is_removal, persons])
    return orders


def _order(chore: Chore) -> protocol.StorageTaskOrder:
    return protocol.StorageTaskOrder(
        id=chore.id,
        kind=chore.kind,  # type: ignore[arg-type]
        workspace_id=chore.workspace_id,
        move_id=chore.move_id,
        digest=chore.move.digest if chore.move else "",
        source_id=chore.source_id,
        folders=chore.folders,
        home=(chore.source or chore.workspace).home_of(chore.workspace.owner_id),
        title=chore.title,
        max_bytes=int(policy.max_download_gib * GIB),
    )


@exclusive()
def _take(chore: Chore, host: Host) -> bool:
    workspace = chore.workspace_id
    if chore.kind in REMOVALS and not chore.move:
        readers = Chore.objects.filter(Q(workspace=workspace) | Q(source=workspace)).exclude(
            kind__in=REMOVALS
        )
        if readers.exists() or Move.objects.filter(workspace=workspace, ended_at=None).exists():
            return False
    only_adds = chore.kind in (Chore.Kind.COPY, Chore.Kind.PACK)
    if not only_adds and Session.objects.live().filter(workspace=workspace).exists():
        return False
    return bool(Chore.objects.filter(pk=chore.pk, host=None).update(host=host))
