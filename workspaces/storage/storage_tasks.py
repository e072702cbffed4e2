"""Work on volumes, handed to the hosts of their pool."""

from collections import Counter
from typing import Any

from django.db.models import Q
from django.utils import timezone

from workspaces import protocol
from workspaces.changes import notifications
from workspaces.changes.locks import locked
from workspaces.errors import Conflict
from workspaces.models import Download, Host, Session, StorageTask, Volume
from workspaces.policy import policy
from workspaces.wording import GIB

# Removals and reads are each counted apart, so that neither making room nor a page waits for copies.
AT_ONCE = 10
AT_ONCE_FOR_A_PERSON = 4

REMOVALS = [
    StorageTask.Kind.PURGE,
    StorageTask.Kind.TRIM,
    StorageTask.Kind.REMOVE_HOME,
    StorageTask.Kind.PURGE_PROJECT,
]
DOWNLOADS = [StorageTask.Kind.PACK, StorageTask.Kind.READ]
_ONLY_ADD = [StorageTask.Kind.COPY, *DOWNLOADS]


def add(kind: StorageTask.Kind, volume: Volume, *, pool: str = "", **fields: Any) -> None:
    """Ask the hosts of a pool, by default the volume's own, to do a task."""
    pool = pool or volume.storage_pool
    task = StorageTask.objects.create(kind=kind, volume=volume, storage_pool=pool, **fields)
    for host in Host.objects.joined().filter(storage_pool=pool):
        notifications.wake_host(host.name, task.id)


def require_a_host(pool: str) -> None:
    """Refuse if no host of the pool answers, for a task that somebody would wait for."""
    now = timezone.now()
    if all(host.is_silent(now) for host in Host.objects.joined().filter(storage_pool=pool)):
        raise Conflict(
            "files_out_of_reach", "No host that has the files answers.", "Try again when one is back."
        )


def hand_out(host: Host) -> list[protocol.StorageTaskOrder]:
    """Give a host the tasks that it has already, and as many more as it has room for."""
    due = StorageTask.objects.filter(storage_pool=host.storage_pool, not_before__lte=timezone.now())
    due = (
        due.filter(Q(host=host) | Q(host=None))
        .select_related("move", "volume", "source")
        .order_by("not_before")
    )
    orders = []
    under_way: Counter[str] = Counter()
    by_person: Counter[tuple[str, int]] = Counter()
    for task in sorted(due, key=lambda each: each.host_id is None):
        lane, owner = _lane(task), task.volume.owner_id
        has_room = under_way[lane] < AT_ONCE and by_person[lane, owner] < AT_ONCE_FOR_A_PERSON
        if task.host_id or (has_room and _take(task, host)):
            orders.append(_order(task))
            under_way[lane] += 1
            by_person[lane, owner] += 1
    return orders


def _lane(task: StorageTask) -> str:
    if task.kind in REMOVALS:
        return "removals"
    return "reads" if task.kind == StorageTask.Kind.READ else "copies"


def _order(task: StorageTask) -> protocol.StorageTaskOrder:
    read = Download.objects.filter(pk=task.id).first() if task.kind == StorageTask.Kind.READ else None
    return protocol.StorageTaskOrder(
        id=task.id,
        kind=task.kind,  # type: ignore[arg-type]
        workspace_id=task.volume_id,
        project_id=task.volume.project_id,
        move_id=task.move_id,
        digest=task.move.digest if task.move else "",
        source_id=task.source_id,
        source_project_id=task.source.project_id if task.source else None,
        outputs_of=task.outputs_of_id,
        folders=[read.folder] if read else task.folders,
        home=(task.source or task.volume).home_of(task.home_of or task.volume.owner_id),
        title=task.title,
        path=(read and read.path) or "",
        max_bytes=read.max_bytes if read else int(policy.max_download_gib * GIB),
    )


def _take(task: StorageTask, host: Host) -> bool:
    """Assign a task to a host, unless it would take files from under a session or another task."""
    volume = task.volume
    with locked(projects=[volume.project_id]):
        if task.kind in REMOVALS and not task.move:
            readers = StorageTask.objects.filter(Q(volume=volume) | Q(source=volume) | Q(outputs_of=volume))
            if readers.exclude(kind__in=REMOVALS).exists() or volume.is_being_moved():
                return False
        users = volume.sessions.all()
        if task.kind == StorageTask.Kind.PURGE_PROJECT:
            users = Session.objects.filter(volume__project=volume.project_id)
        if task.kind not in _ONLY_ADD and users.live().exists():
            return False
        return bool(StorageTask.objects.filter(pk=task.pk, host=None).update(host=host))
