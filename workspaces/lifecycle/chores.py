"""Work on workspaces' files, handed to the hosts of their pool and taken back when it is done."""

from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from workspaces import news, protocol
from workspaces.errors import Conflict
from workspaces.lifecycle import storage
from workspaces.lifecycle.changes import exclusive, record
from workspaces.lifecycle.queue import advance_queue
from workspaces.lifecycle.release import begin_stop
from workspaces.models import Chore, Download, Host, Move, Session, Status, Worker, Workspace
from workspaces.policy import policy
from workspaces.wording import GIB

RETRY_AFTER = timedelta(hours=1)
AT_ONCE = 10

_REMOVALS = [Chore.Kind.PURGE, Chore.Kind.TRIM]


def add(kind: Chore.Kind, workspace: Workspace, **fields: Any) -> None:
    pool = workspace.storage_pool
    chore = Chore.objects.create(kind=kind, workspace=workspace, storage_pool=pool, **fields)
    for host in Host.objects.joined().filter(storage_pool=pool):
        news.wake_host(host.name, chore.id)


def require_a_host(pool: str) -> None:
    now = timezone.now()
    if all(host.is_silent(now) for host in Host.objects.joined().filter(storage_pool=pool)):
        raise Conflict(
            "files_out_of_reach", "No host that has the files answers.", "Try again when one is back."
        )


def chores_for(host: Host) -> list[protocol.ChoreOrder]:
    due = Chore.objects.filter(storage_pool=host.storage_pool, not_before__lte=timezone.now())
    orders = []
    for chore in due.filter(Q(host=host) | Q(host=None)).select_related("move").order_by("not_before"):
        if chore.host_id or _take(chore, host):
            orders.append(_order(chore))
        if len(orders) == AT_ONCE:
            break
    return orders


@exclusive()
def finish(host: Host, report: protocol.ChoreReport) -> None:
    chore = Chore.objects.filter(pk=report.id, host=host).select_related("move", "workspace").first()
    if chore is None:
        return
    Chore.objects.filter(pk=chore.pk).delete()
    if chore.move:
        storage.advance(chore.move, report)
    elif chore.kind == Chore.Kind.PACK:
        Download.objects.filter(pk=chore.id).update(problem=report.problem, ended_at=timezone.now())
    elif chore.kind == Chore.Kind.COPY:
        _finish_copy(chore.workspace, report.problem)
    elif report.problem:
        add(
            Chore.Kind(chore.kind),
            chore.workspace,
            folders=chore.folders,
            not_before=timezone.now() + RETRY_AFTER,
        )
        record("workspace.purge_failed", workspace=chore.workspace, host=host, message=report.problem)
    elif chore.kind == Chore.Kind.TRIM:
        Workspace.objects.filter(pk=chore.workspace_id).update(disk_bytes=report.disk_bytes)
    else:
        record("workspace.purged", workspace=chore.workspace, host=host, storage_pool=chore.storage_pool)


def release(host: Host) -> None:
    """Leave a removed host's chores to the rest of its pool, and give up those that somebody waits for."""
    host.chores.update(host=None)
    if Host.objects.joined().filter(storage_pool=host.storage_pool).exists():
        return
    for chore in Chore.objects.filter(storage_pool=host.storage_pool).exclude(kind__in=_REMOVALS, move=None):
        Chore.objects.filter(pk=chore.pk).update(host=host)
        finish(host, protocol.ChoreReport(id=chore.id, problem=f"Host {host} was removed."))


def _order(chore: Chore) -> protocol.ChoreOrder:
    return protocol.ChoreOrder(
        id=chore.id,
        kind=chore.kind,  # type: ignore[arg-type]
        workspace_id=chore.workspace_id,
        move_id=chore.move_id,
        digest=chore.move.digest if chore.move else "",
        source_id=chore.source_id,
        folders=chore.folders,
        title=chore.title,
        max_bytes=int(policy.max_download_gib * GIB),
    )


@exclusive()
def _take(chore: Chore, host: Host) -> bool:
    workspace = chore.workspace_id
    if chore.kind in _REMOVALS and not chore.move:
        readers = Chore.objects.filter(Q(workspace=workspace) | Q(source=workspace)).exclude(
            kind__in=_REMOVALS
        )
        if readers.exists() or Move.objects.filter(workspace=workspace, ended_at=None).exists():
            return False
    only_adds = chore.kind in (Chore.Kind.COPY, Chore.Kind.PACK)
    if not only_adds and Session.objects.live().filter(workspace=workspace).exists():
        return False
    return bool(Chore.objects.filter(pk=chore.pk, host=None).update(host=host))


def _finish_copy(workspace: Workspace, problem: str) -> None:
    if problem:
        warning = f"It has only its original's recipe, and none of its files. {problem}"
        Workspace.objects.filter(pk=workspace.pk).update(
            filled=False, copied=False, storage_pool="", disk_bytes=0, warnings=[warning]
        )
        # A job must not go on to run what the repository has, in place of what was saved.
        waiting = Worker.objects.filter(workspace=workspace, status=Status.PENDING, session=None)
        waiting.update(status=Status.FAILED, message=problem, ended_at=timezone.now())
        for session in Session.objects.live().filter(workspace=workspace):
            begin_stop(session, protocol.EndReason.SETUP_FAILED, problem)
    advance_queue()
