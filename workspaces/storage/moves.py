"""Moving a workspace to another storage pool.

A move exports the files, imports them elsewhere, and purges the old copy only after the new one has been
found to have the same digest.
"""

from django.db import transaction
from django.utils import timezone

from workspaces import protocol
from workspaces.access.users import User
from workspaces.changes import notifications
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.models import Chore, Host, Move, Session, Workspace


@exclusive()
def move(workspace: Workspace, to_pool: str, *, actor: User | None) -> Move:
    current = Workspace.objects.kept().filter(pk=workspace.pk).first()
    if current is None:
        raise NotFound("workspace")
    _check_can_move(current, to_pool)
    started = Move.objects.create(workspace=current, from_pool=current.storage_pool, to_pool=to_pool)
    _add_chore(started, Chore.Kind.EXPORT, started.from_pool)
    record(
        "workspace.move_started", actor=actor, workspace=current, from_pool=started.from_pool, to_pool=to_pool
    )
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
    if Session.objects.live().filter(workspace=workspace).exists():
        raise Conflict("already_started", "The workspace has a live session.", "Stop it first.")
    if workspace.moves.filter(ended_at=None).exists():
        raise Conflict(
            "workspace_moving", "The workspace is already being moved.", "Wait for that move to end."
        )
    if workspace.copy_chores.exists() or workspace.chores.exists():
        raise Conflict("workspace_copying", "The workspace's files are being copied.", "Try again shortly.")
    if workspace.storage_pool in ("", to_pool):
        raise Conflict("nothing_to_move", "The workspace has no files in another pool.", "Start it as it is.")
    if workspace.storage_pool not in pools:
        raise Conflict(
            "files_out_of_reach", "No host has the workspace's present pool.", "Add that host again."
        )
    # The workspace cannot start until the move has ended, so do not begin one that would have to wait.
    answering = {host.storage_pool for host in Host.objects.joined() if not host.is_silent(timezone.now())}
    for pool in {workspace.storage_pool, to_pool} - answering:
        raise Conflict("files_out_of_reach", f"No host of {pool} answers.", "Try again when one is back.")


def advance(move: Move, report: protocol.StorageTaskReport) -> None:
    if move.state == Move.State.CLEANING:
        left = report.problem and f"The old copy is still in {move.from_pool}: {report.problem}"
        _end(move, Move.State.DONE, left)
    elif report.problem or (not report.digest and move.state == Move.State.EXPORTING):
        _end(move, Move.State.FAILED, f"The files stay in {move.from_pool}. {report.problem}".strip())
    elif move.state == Move.State.EXPORTING:
        move.state, move.digest = Move.State.IMPORTING, report.digest
        _add_chore(move, Chore.Kind.IMPORT, move.to_pool)
    elif report.digest != move.digest:
        _end(move, Move.State.FAILED, f"The files stay in {move.from_pool}. The new copy differs from them.")
    else:
        Workspace.objects.filter(pk=move.workspace_id).update(storage_pool=move.to_pool)
        Chore.objects.filter(workspace=move.workspace_id, move=None).update(storage_pool=move.to_pool)
        move.state = Move.State.CLEANING
        _add_chore(move, Chore.Kind.PURGE, move.from_pool)
    move.save()
    if stranded := move.chores.exclude(storage_pool__in=Host.objects.joined().values("storage_pool")).first():
        problem = f"The last host of {stranded.storage_pool} was removed."
        report = protocol.StorageTaskReport(id=stranded.id, problem=problem)
        stranded.delete()
        advance(move, report)


def _end(move: Move, state: Move.State, message: str) -> None:
    move.state, move.message, move.ended_at = state, message, timezone.now()
    record(f"workspace.move_{state}", workspace=move.workspace, to_pool=move.to_pool, message=message)
    transaction.on_commit(lambda: move.archive.unlink(missing_ok=True))


def _add_chore(move: Move, kind: Chore.Kind, pool: str) -> None:
    chore = Chore.objects.create(kind=kind, workspace_id=move.workspace_id, storage_pool=pool, move=move)
    for host in Host.objects.joined().filter(storage_pool=pool):
        notifications.wake_host(host.name, chore.id)
