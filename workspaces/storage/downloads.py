"""Files with no session: a host sends them, and the control plane keeps them until they have been fetched."""

from datetime import timedelta

from django.utils import timezone
from django.utils.text import slugify

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, NotFound
from workspaces.models import Download, StorageTask, Volume
from workspaces.protocol import Folder
from workspaces.quotas import ceilings
from workspaces.storage import storage_tasks

# Whoever waits asks every second, and a later request wants later files.
KEEP_UNFETCHED = timedelta(seconds=10)
MAX_PATH_LENGTH = 4096


def title_of(name: str) -> str:
    """Make a name for the archive, and for the one folder in it."""
    return slugify(name)[:63].strip("-_") or "workspace"


def request(volume: Volume, folder: Folder, title: str, *, actor: User) -> Download:
    """Have a host pack a folder. Asking again while it does finds the same download."""
    remove_unfetched()
    with locked(users=[actor.pk], projects=[volume.project_id]):
        _require_in_reach(volume)
        if earlier := volume.downloads.filter(user=actor, folder=folder, path=None).first():
            return earlier
        ceilings.check_new_download(actor)
        download = Download.objects.create(volume=volume, user=actor, folder=folder)
        storage_tasks.add(StorageTask.Kind.PACK, volume, id=download.id, folders=[folder], title=title)
        record("workspace.downloaded", actor=actor, volume=volume, folder=folder)
        return download


def request_path(volume: Volume, folder: Folder, path: str, max_bytes: int, *, actor: User) -> Download:
    """Have a host send one file from below `folder`, or list a folder. A larger file is only reported."""
    remove_unfetched()
    wanted = {"user": actor, "folder": folder, "path": _read_path(path), "max_bytes": max_bytes}
    with locked(users=[actor.pk], projects=[volume.project_id]):
        _require_in_reach(volume)
        if earlier := volume.downloads.filter(is_awaited=False, **wanted).first():
            return earlier
        ceilings.check_new_download(actor)
        download = Download.objects.create(volume=volume, **wanted)
        storage_tasks.add(StorageTask.Kind.READ, volume, id=download.id)
        if volume.owner_id != actor.pk:
            record("workspace.file_read", actor=actor, volume=volume, path=download.path)
        return download


def remove(download: Download) -> None:
    download.archive.unlink(missing_ok=True)
    Download.objects.filter(pk=download.pk).delete()


def remove_unfetched() -> None:
    """Remove the archives that nobody has come back for."""
    for download in Download.objects.filter(ended_at__lt=timezone.now() - KEEP_UNFETCHED):
        remove(download)


def _require_in_reach(volume: Volume) -> None:
    volume.refresh_from_db()
    if not volume.storage_pool:
        raise Conflict("no_files", "There are no files yet.", "Try again once it has started.")
    if volume.is_being_moved() or volume.awaits_its_copy():
        raise Conflict("workspace_moving", "The files are being moved or copied.", "Try again shortly.")
    storage_tasks.require_a_host(volume.storage_pool)


def _read_path(path: str) -> str:
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or len(path) > MAX_PATH_LENGTH:
        raise NotFound("file")
    return "/".join(names)
