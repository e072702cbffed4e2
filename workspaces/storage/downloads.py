"""A folder as an archive: a host packs it, and the control plane keeps it until it has been fetched."""

from datetime import timedelta

from django.utils import timezone
from django.utils.text import slugify

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict
from workspaces.models import Download, StorageTask, Volume
from workspaces.protocol import Folder
from workspaces.quotas import ceilings
from workspaces.storage import storage_tasks

# Whoever waits asks every second, and a later request wants later files.
KEEP_UNFETCHED = timedelta(seconds=10)


def title_of(name: str) -> str:
    """Make a name for the archive, and for the one folder in it."""
    return slugify(name)[:63].strip("-_") or "workspace"


def request(volume: Volume, folder: Folder, title: str, *, actor: User) -> Download:
    """Have a host pack a folder. Asking again while it does finds the same download."""
    remove_unfetched()
    with locked(users=[actor.pk], projects=[volume.project_id]):
        volume.refresh_from_db()
        if not volume.storage_pool:
            raise Conflict("no_files", "There are no files yet.", "Try again once it has started.")
        if volume.is_being_moved() or volume.awaits_its_copy():
            raise Conflict("workspace_moving", "The files are being moved or copied.", "Try again shortly.")
        storage_tasks.require_a_host(volume.storage_pool)
        if earlier := volume.downloads.filter(user=actor, folder=folder).first():
            return earlier
        ceilings.check_new_download(actor)
        download = Download.objects.create(volume=volume, user=actor, folder=folder)
        storage_tasks.add(StorageTask.Kind.PACK, volume, id=download.id, folders=[folder], title=title)
        record("workspace.downloaded", actor=actor, volume=volume, folder=folder)
        return download


def remove(download: Download) -> None:
    download.archive.unlink(missing_ok=True)
    Download.objects.filter(pk=download.pk).delete()


def remove_unfetched() -> None:
    """Remove the archives that nobody has come back for."""
    for download in Download.objects.filter(ended_at__lt=timezone.now() - KEEP_UNFETCHED):
        remove(download)
