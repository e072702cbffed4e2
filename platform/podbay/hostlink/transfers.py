"""Files on their way from a host: to another storage pool, or to a person who downloads them.

An upload bypasses Django, which would first copy all of it to the temporary folder, however large it is.
"""

import asyncio
import errno
import os
import tempfile
from collections.abc import AsyncIterator
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from podbay.web.database import query
from podbay.web.problems import DiskFull, TooLarge
from workspaces import disks
from workspaces.errors import NotFound, Refusal
from workspaces.fleet import hosts
from workspaces.models import Download, Host, Move, StorageTask
from workspaces.policy import policy
from workspaces.storage import storage_tasks
from workspaces.wording import GIB, size

KEEP_STRAYS = timedelta(hours=1)


class UnknownHost(Refusal):
    status = 401


def caller(authorization: str) -> Host:
    """Find the host whose token is in this header, or refuse."""
    if host := hosts.authenticate(authorization.removeprefix("Bearer ")):
        return host
    raise UnknownHost(
        "unknown_host", "This host token is unknown or was revoked.", "Get a new one from an administrator."
    )


def archive_to_fetch(host: Host, move_id: UUID) -> Path:
    """Find a move's archive. Only the host that is to import it gets at it."""
    move = Move.objects.filter(
        pk=move_id, storage_tasks__host=host, storage_tasks__kind=StorageTask.Kind.IMPORT
    ).first()
    if move is None or not move.archive.exists():
        raise NotFound("transfer")
    return move.archive


async def receive(authorization: str, id: str, blocks: AsyncIterator[bytes]) -> None:
    """Store an upload whole, or not at all."""
    archive, limit = await query(_expected, authorization, id)
    archive.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with tempfile.NamedTemporaryFile(dir=archive.parent) as draft:
            async for block in blocks:
                _check_room(archive.parent, draft.tell() + len(block), limit)
                await asyncio.to_thread(draft.write, block)
            draft.flush()
            archive.unlink(missing_ok=True)
            os.link(draft.name, archive)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _no_room() from None
        raise


def remove_strays() -> None:
    """Remove what a crash left: files that nobody has written to lately, and that nobody waits for."""
    awaited = {move.archive for move in Move.objects.filter(ended_at=None)}
    awaited |= {download.archive for download in Download.objects.all()}
    stale = (timezone.now() - KEEP_STRAYS).timestamp()
    for file in Path(settings.TRANSFER_DIR).glob("*"):
        if file not in awaited and file.stat().st_mtime < stale:
            file.unlink(missing_ok=True)


def _expected(authorization: str, id: str) -> tuple[Path, int | None]:
    """Where this upload goes, and how large it may be."""
    host = caller(authorization)
    try:
        transfer_id = UUID(id)
    except ValueError:
        raise NotFound("transfer") from None
    if host.storage_tasks.filter(pk=transfer_id, kind__in=storage_tasks.DOWNLOADS).exists():
        return Download(id=transfer_id).archive, int(policy.max_download_gib * GIB)
    if host.storage_tasks.filter(move=transfer_id, kind=StorageTask.Kind.EXPORT).exists():
        return Move(id=transfer_id).archive, None
    raise NotFound("transfer")


def _check_room(folder: Path, length: int, limit: int | None) -> None:
    if limit is not None and length > limit:
        raise TooLarge("too_large", f"The archive is over the limit of {size(limit)}.", "Copy parts of it.")
    room = disks.bytes_left(folder)
    if room.free < room.floor // 2:  # half, so that people can still fetch files when sessions have to stop
        raise _no_room()


def _no_room() -> Refusal:
    return DiskFull(
        "disk_full",
        "The archive passes through the control plane's data folder, and that disk is too full for it.",
        "Ask the operator to make room there.",
    )
