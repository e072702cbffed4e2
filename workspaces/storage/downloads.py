"""A folder as an archive: a host packs it, and the control plane keeps it until it has been fetched."""

from datetime import timedelta

from django.utils import timezone
from django.utils.text import slugify

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict
from workspaces.models import Chore, Download, Workspace
from workspaces.protocol import Folder
from workspaces.quotas import ceilings
from workspaces.storage import storage_tasks

KEEP_UNFETCHED = timedelta(
    seconds=10
)  # whoever waits asks every second, and a later request wants later files


def title_of(name: str) -> str:
    """For the archive and the one folder in it."""
    return slugify(name)[:63].strip("-_") or "workspace"


@exclusive()
def request(workspace: Workspace, folder: Folder, title: str, *, actor: User) -> Download:
    """Asking again, after a wait that was too long for one request, finds the same download."""
    forget_stale()
    workspace.refresh_from_db()
    if not workspace.storage_pool:
        raise Conflict("no_files", "There are no files yet.", "Try again once it has started.")
    if (
        workspace.moves.filter(ended_at=None).exists()
        or workspace.chores.filter(kind=Chore.Kind.COPY).exists()
    ):
        raise Conflict("workspace_moving", "The files are being moved or copied.", "Try again shortly.")
    storage_tasks.require_a_host(workspace.storage_pool)
    if earlier := workspace.downloads.filter(user=actor, folder=folder).first():
        return earlier
    ceilings.check_new_download(actor)
    download = Download.objects.create(workspace=workspace, user=actor, folder=folder)
    storage_tasks.add(Chore.Kind.PACK, workspace, id=download.id, folders=[folder], title=title)
    record("workspace.downloaded", actor=actor, workspace=workspace, folder=folder)
    return download


def forget(download: Download) -> None:
    download.archive.unlink(missing_ok=True)
    Download.objects.filter(pk=download.pk).delete()


def forget_stale() -> None:
    for download in Download.objects.filter(ended_at__lt=timezone.now() - KEEP_UNFETCHED):
        forget(download)
