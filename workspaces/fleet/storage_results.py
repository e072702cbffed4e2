"""What follows when a host has done a storage task, has failed at it, or is gone."""

from datetime import timedelta

from django.utils import timezone

from workspaces import protocol
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.deployments import lifecycle
from workspaces.jobs import workers
from workspaces.models import Download, Host, StorageTask, Volume
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.queue import advance_queue
from workspaces.storage import moves, storage_tasks

RETRY_AFTER = timedelta(hours=1)


def finish(host: Host, report: protocol.StorageTaskReport) -> None:
    """Take in a host's report on one of its tasks. A repeated report finds no task, and changes nothing."""
    its_task = StorageTask.objects.filter(pk=report.id, host=host)
    if not (projects := set(its_task.values_list("volume__project", flat=True))):
        return
    with locked(projects=projects):
        if task := its_task.select_related("move", "volume").first():
            _finish(task, host, report)
    if task and task.kind == StorageTask.Kind.COPY:
        if task.volume.kind == Volume.Kind.JOB:
            workers.advance()  # a sweep's workers wait for its snapshot
        advance_queue()


def release(host: Host) -> None:
    """Leave a removed host's tasks to the rest of its pool. With none left, fail those that somebody awaits.

    The caller holds the locks of the pool's projects, and advances the queue.
    """
    host.storage_tasks.update(host=None)
    if Host.objects.joined().filter(storage_pool=host.storage_pool).exists():
        return
    in_pool = StorageTask.objects.filter(storage_pool=host.storage_pool)
    for task in in_pool.exclude(kind__in=storage_tasks.REMOVALS, move=None):
        _finish(task, host, protocol.StorageTaskReport(id=task.id, problem=f"Host {host} was removed."))


def _finish(task: StorageTask, host: Host, report: protocol.StorageTaskReport) -> None:
    StorageTask.objects.filter(pk=task.pk).delete()
    volume, problem = task.volume, report.problem
    if task.move:
        moves.advance(task.move, report)
    elif task.kind in storage_tasks.DOWNLOADS:
        Download.objects.filter(pk=task.id).update(
            problem=problem, found=report.found, ended_at=timezone.now()
        )
    elif task.kind == StorageTask.Kind.COPY:
        if problem:
            _fail_copy(volume, problem)
    elif problem:
        later = timezone.now() + RETRY_AFTER
        same = {"pool": task.storage_pool, "folders": task.folders, "home_of": task.home_of}
        storage_tasks.add(StorageTask.Kind(task.kind), volume, not_before=later, **same)
        record("workspace.purge_failed", volume=volume, host=host, message=problem)
    elif task.kind in (StorageTask.Kind.TRIM, StorageTask.Kind.REMOVE_HOME):
        Volume.objects.filter(pk=volume.pk).update(disk_bytes=report.disk_bytes)
    elif task.kind == StorageTask.Kind.PURGE_PROJECT:
        record("project.purged", host=host, project=volume.project.name, storage_pool=task.storage_pool)
    else:
        record("workspace.purged", volume=volume, host=host, storage_pool=task.storage_pool)


def _fail_copy(volume: Volume, problem: str) -> None:
    Volume.objects.filter(pk=volume.pk).update(
        filled=False, copied=False, storage_pool="", disk_bytes=0, copy_problem=problem
    )
    record("workspace.copy_failed", volume=volume, message=problem)
    for session in volume.sessions.live():
        begin_stop(session, protocol.EndReason.SETUP_FAILED, problem)
    workers.fail_without_files(volume, problem)
    lifecycle.fail_without_files(volume, problem)
