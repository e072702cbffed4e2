"""Work on a workspace's files outside its sessions: removing, moving, copying and packing them."""

import gzip
import logging
import os
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from workspaces.host import archive, trees
from workspaces.host.background import in_background
from workspaces.host.errors import HostError, printable
from workspaces.host.files import disk_usage, remove_tree
from workspaces.host.limits import size
from workspaces.host.link import Link
from workspaces.host.storage import StoragePool
from workspaces.protocol import ChoreOrder, ChoreReport

logger = logging.getLogger(__name__)


def do_chore(order: ChoreOrder, storage: StoragePool, link: Link) -> ChoreReport:
    try:
        workspace = storage.workspace(order.workspace_id)
        match order.kind:
            case "purge":
                storage.purge(order.workspace_id)
            case "trim":
                workspace.clear(order.folders)
                return ChoreReport(id=order.id, disk_bytes=disk_usage(workspace.root))
            case "export":
                return ChoreReport(id=order.id, digest=_export(order, storage, link))
            case "import":
                return ChoreReport(id=order.id, digest=_import(order, storage, link))
            case "copy":
                _copy(order, storage)
            case "pack":
                _pack(order, storage, link)
        return ChoreReport(id=order.id)
    except Exception as error:  # whatever it was, the control plane is waiting to hear
        logger.warning("The %s of workspace %s failed: %s", order.kind, order.workspace_id, error)
        cause = printable(error).rstrip(".")
        return ChoreReport(
            id=order.id, problem=f"The {order.kind} failed: {cause}. Mend that, and try again."
        )


def _export(order: ChoreOrder, storage: StoragePool, link: Link) -> str:
    root = storage.workspace(order.workspace_id).root
    if not root.is_dir():
        raise HostError(f"its folder is not in {storage.root}, which may not be mounted")
    for earlier in storage.root.glob(f"{root.name}.leaving-*"):
        earlier.unlink(missing_ok=True)
    _leaving_mark(root, order).touch()
    link.upload(order.move_id, archive.pack(root))
    return archive.digest(root)


def _import(order: ChoreOrder, storage: StoragePool, link: Link) -> str:
    root = storage.workspace(order.workspace_id).root
    if _leaving_mark(root, order).exists():
        raise HostError("the two pools are one folder, so their hosts need the same PODBAY_HOST_STORAGE_POOL")
    if root.exists() and archive.digest(root) == order.digest:
        return order.digest
    incoming = root.with_suffix(".incoming")
    remove_tree(incoming)
    try:
        with link.download(order.move_id) as stream:
            archive.unpack(stream, incoming)
        if archive.digest(incoming) != order.digest:
            raise HostError("the files that arrived differ from those that were sent")
        os.sync()  # the other copy is removed on the strength of this one
        if root.exists():  # only an explicit delete removes files, even an outdated copy
            root.rename(root.with_suffix(f".replaced-{time.time_ns()}"))
        incoming.rename(root)
    finally:
        remove_tree(incoming)
    return order.digest


def _leaving_mark(root: Path, order: ChoreOrder) -> Path:
    """Tells the original from a copy, for the move will remove whatever lies beside this."""
    return root.with_suffix(f".leaving-{order.move_id}")


def _copy(order: ChoreOrder, storage: StoragePool) -> None:
    """The copy appears whole or not at all, so one that is there is finished."""
    assert order.source_id
    source, root = storage.workspace(order.source_id).root, storage.workspace(order.workspace_id).root
    if root.exists():
        return
    incoming = root.with_suffix(".incoming")
    remove_tree(incoming)
    incoming.mkdir(mode=0o700)
    folders = {source / name: str(name) for name in order.folders if (source / name).exists()}
    reading, writing = os.pipe()

    def write() -> None:
        with (
            open(writing, "wb") as pipe,
            tarfile.open(fileobj=pipe, mode="w|", format=tarfile.PAX_FORMAT) as tar,
        ):
            _add_whole(tar, folders)

    try:
        with open(reading, "rb") as pipe:
            written = in_background(write)
            with tarfile.open(fileobj=pipe, mode="r|") as tar:
                trees.unpack(tar, incoming)
            pipe.read()  # its padding
        written.result()
        incoming.rename(root)
    finally:
        remove_tree(incoming)


def _pack(order: ChoreOrder, storage: StoragePool, link: Link) -> None:
    folder = storage.workspace(order.workspace_id).root / order.folders[0]
    if not folder.exists():
        raise HostError("there are no such files on the host")
    with tempfile.TemporaryFile(dir=storage.root) as file:
        capped = _Capped(file, order.max_bytes)
        # The lowest level, as checkpoints and data sets hardly shrink.
        with (
            gzip.GzipFile(fileobj=capped, mode="wb", compresslevel=1) as packed,
            tarfile.open(fileobj=packed, mode="w|", format=tarfile.PAX_FORMAT) as tar,
        ):
            _add_whole(tar, {folder: order.title})
        file.seek(0)
        link.upload(order.id, iter(lambda: file.read(archive.CHUNK_BYTES), b""))


def _add_whole(tar: tarfile.TarFile, folders: dict[Path, str]) -> None:
    """A session may be changing them meanwhile."""
    packer = trees.Packer(tar)
    for folder, name in folders.items():
        packer.add(folder, name)
    if packer.left_out:
        raise HostError(f"a file cannot be read ({packer.left_out[0][-300:]})")


@dataclass
class _Capped:
    file: IO[bytes]
    limit: int | None

    def write(self, data: bytes, /) -> int:
        if self.limit is not None and self.file.tell() + len(data) > self.limit:
            raise HostError(f"the archive would be over the limit of {size(self.limit)}")
        return self.file.write(data)

    def flush(self) -> None:
        self.file.flush()
