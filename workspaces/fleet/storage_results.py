"""What follows when a host has done a chore, has failed at it, or is gone."""

from datetime import timedelta

from django.utils import timezone

from workspaces import protocol
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.jobs import workers
from workspaces.models import Chore, Download, Host, Session, Workspace
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.queue import advance_queue
from workspaces.storage import moves, storage_tasks

RETRY_AFTER = timedelta(hours=1)


@exclusive()
def finish(host: Host, report: protocol.StorageTaskReport) -> None:
    chore = Chore.objects.filter(pk=report.id, host=host).select_related("move", "workspace").first()
    if chore is None:
        return
    Chore.objects.filter(pk=chore.pk).delete()
    if chore.move:
        moves.advance(chore.move, report)
    elif chore.kind == Chore.Kind.PACK:
        Download.objects.filter(pk=chore.id).update(problem=report.problem, ended_at=timezone.now())
    elif chore.kind == Chore.Kind.COPY:
        _finish_copy(chore.workspace, report.problem)
    elif report.problem:
        storage_tasks.add(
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
    for chore in Chore.objects.filter(storage_pool=host.storage_pool).exclude(
        kind__in=storage_tasks.REMOVALS, move=None
    ):
        Chore.objects.filter(pk=chore.pk).update(host=host)
        finish(host, protocol.StorageTaskReport(id=chore.id, problem=f"Host {host} was removed."))


def _finish_copy(workspace: Workspace, problem: str) -> None:
    if problem:
        Workspace.objects.filter(pk=workspace.pk).update(
            filled=False, copied=False, storage_pool="", disk_bytes=0, copy_problem=problem
        )
        record("workspace.copy_failed", workspace=workspace, message=problem)
        for session in Session.objects.live().filter(workspace=workspace):
            begin_stop(session, protocol.EndReason.SETUP_FAILED, problem)
        workers.fail_without_files(workspace, problem)
    advance_queue()
