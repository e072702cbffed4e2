"""Carries out orders to remove, move, copy, pack or read a workspace's files, outside its sessions."""

import logging
import zlib
from collections.abc import Iterator
from functools import partial

from workspaces.agent.errors import HostError, printable
from workspaces.agent.network.control_plane import ControlPlaneClient
from workspaces.agent.volumes.base import VolumeId, VolumeStore
from workspaces.protocol import StorageTaskOrder, StorageTaskReport
from workspaces.wording import size

logger = logging.getLogger(__name__)

_GZIP_FORMAT = 16 + zlib.MAX_WBITS


def run_storage_task(
    order: StorageTaskOrder, volumes: VolumeStore, control_plane: ControlPlaneClient
) -> StorageTaskReport:
    """Do a task and say how it went. It never raises, since the control plane is waiting to hear."""
    try:
        return _run(order, volumes, control_plane)
    except Exception as error:
        logger.warning("The %s of workspace %s failed: %s", order.kind, order.workspace_id, error)
        cause = printable(error).rstrip(".")
        return StorageTaskReport(
            id=order.id, problem=f"The {order.kind} failed: {cause}. Mend that, and try again."
        )


def _run(
    order: StorageTaskOrder, volumes: VolumeStore, control_plane: ControlPlaneClient
) -> StorageTaskReport:
    volume = VolumeId(order.workspace_id, order.project_id)
    match order.kind:
        case "purge":
            volumes.purge(volume)
        case "trim":
            volumes.clear(volume, order.folders)
            return StorageTaskReport(id=order.id, disk_bytes=volumes.measure(volume).bytes)
        case "remove_home":
            volumes.remove_home(volume, order.home)
            return StorageTaskReport(id=order.id, disk_bytes=volumes.measure(volume).bytes)
        case "purge_project":
            volumes.purge_project(order.project_id)
        case "read":
            upload = partial(control_plane.upload, order.id)
            return StorageTaskReport(
                id=order.id, found=volumes.read(volume, order.folders[0], order.path, order.max_bytes, upload)
            )
        case "export":
            assert order.move_id
            digest = volumes.send(volume, order.move_id, partial(control_plane.upload, order.move_id))
            return StorageTaskReport(id=order.id, digest=digest)
        case "import":
            assert order.move_id
            download = partial(control_plane.download, order.move_id)
            volumes.receive(volume, order.move_id, order.digest, download)
            return StorageTaskReport(id=order.id, digest=order.digest)
        case "copy":
            assert order.source_id
            source = VolumeId(order.source_id, order.source_project_id or order.project_id)
            outputs_of = VolumeId(order.outputs_of, source.project) if order.outputs_of else None
            volumes.copy(source, volume, order.folders, order.home, outputs_of)
        case "pack":

            def upload_compressed(blocks: Iterator[bytes]) -> None:
                control_plane.upload(order.id, _limited(_gzipped(blocks), order.max_bytes))

            volumes.pack(volume, order.folders[0], order.title, upload_compressed)
    return StorageTaskReport(id=order.id)


def _gzipped(blocks: Iterator[bytes]) -> Iterator[bytes]:
    # The lowest level, as checkpoints and data sets hardly shrink.
    compressor = zlib.compressobj(level=1, wbits=_GZIP_FORMAT)
    for block in blocks:
        if compressed := compressor.compress(block):
            yield compressed
    yield compressor.flush()


def _limited(blocks: Iterator[bytes], max_bytes: int | None) -> Iterator[bytes]:
    sent = 0
    for block in blocks:
        sent += len(block)
        if max_bytes is not None and sent > max_bytes:
            raise HostError(f"the archive would be over the limit of {size(max_bytes)}")
        yield block
