"""Moving a workspace to another storage pool.

A move exports the files, imports them elsewhere, and purges the old copy only after the new one has been
found to have the same digest.
"""

from django.db import transaction
from django.utils import timezone

from workspaces import protocol
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.models import Host, Move, StorageTask, Volume, Workspace
from workspaces.storage import storage_tasks


def move(workspace: Workspace, to_pool: str, *, actor: User | None) -> Move:
    """Begin to move a stopped workspace to another pool."""
    with locked(projects=[workspace.project_id]):
        current = Workspace.objects.kept().filter(pk=workspace.pk).first()
        if current is None:
            raise NotFound("workspace")
        _check_can_move(current, to_pool)
        from_pool = current.storage_pool
        started = Move.objects.create(volume=current, from_pool=from_pool, to_pool=to_pool)
        storage_tasks.add(StorageTask.Kind.EXPORT, current, move=started)
        record("workspace.move_started", actor=actor, volume=current, from_pool=from_pool, to_pool=to_pool)
        return started


def _check_can_move(workspace: Workspace, to_pool: str) -> None:
    pools = sorted(set(Host.objects.joined().values_list("storage_pool", flat=True)))
    if to_pool not in pools:
        raise Invalid(
            "unknown_storage_pool",
            "No host has that storage pool.",
            f"Choose one of: {', '.join(pools)}.",
            field="storage_pool",
        )
    if workspace.sessions.live().exists():
        raise Conflict("already_started", "The workspace has a live session.", "Stop it first.")
    if workspace.is_being_moved():
        raise Conflict(
            "workspace_moving", "The workspace is already being moved.", "Wait for that move to end."
        )
    if workspace.copy_tasks.exists() or workspace.storage_tasks.exists():
        raise Conflict("workspace_copying", "The workspace's files are being copied.", "Try again shortly.")
    if workspace.storage_pool in ("", to_pool):
        raise Conflict("nothing_to_move", "The workspace has no files in another pool.", "Start it as it is.")
    if workspace.storage_pool not in pools:
        raise Conflict(
            "files_out_of_reach", "No host has the workspace's present pool.", "Add that host again."
        )
    # The workspace cannot start until the move has ended, so do not begin one that would have to wait.
    answering = {host.storage_pool for host in Host.objects.joined() if not host.is_silent(timezone.now())}
    for pool in (workspace.storage_pool, to_pool):
        if pool not in answering:
            raise Conflict("files_out_of_reach", f"No host of {pool} answers.", "Try again when one is back.")


def advance(move: Move, report: protocol.StorageTaskReport) -> None:
    """Take a move to its next step, given a host's report on the last. The caller holds the lock."""
    if move.state == Move.State.CLEANING:
        left = f"The old copy is still in {move.from_pool}: {report.problem}" if report.problem else ""
        _end(move, Move.State.DONE, left)
    elif report.problem or (not report.digest and move.state == Move.State.EXPORTING):
        _end(move, Move.State.FAILED, f"The files stay in {move.from_pool}. {report.problem}".strip())
    elif move.state == Move.State.EXPORTING:
        move.state, move.digest = Move.State.IMPORTING, report.digest
        storage_tasks.add(StorageTask.Kind.IMPORT, move.volume, pool=move.to_pool, move=move)
    elif report.digest != move.digest:
        _end(move, Move.State.FAILED, f"The files stay in {move.from_pool}. The new copy differs from them.")
    else:
        Volume.objects.filter(pk=move.volume_id).update(storage_pool=move.to_pool)
        StorageTask.objects.filter(volume=move.volume_id, move=None).exclude(
            kind=StorageTask.Kind.PURGE_PROJECT
        ).update(storage_pool=move.to_pool)
        move.state = Move.State.CLEANING
        storage_tasks.add(StorageTask.Kind.PURGE, move.volume, pool=move.from_pool, move=move)
    move.save()
    pools = Host.objects.joined().values("storage_pool")
    if stranded := move.storage_tasks.exclude(storage_pool__in=pools).first():
        problem = f"The last host of {stranded.storage_pool} was removed."
        report = protocol.StorageTaskReport(id=stranded.id, problem=problem)
        stranded.delete()
        advance(move, report)


def _end(move: Move, state: Move.State, message: str) -> None:
    move.state, move.message, move.ended_at = state, message, timezone.now()
    record(f"workspace.move_{state}", volume=move.volume, to_pool=move.to_pool, message=message)
    transaction.on_commit(lambda: move.archive.unlink(missing_ok=True))
