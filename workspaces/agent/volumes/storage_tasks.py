"""Work on a workspace's files outside its sessions: removing, moving, copying and packing them."""

import logging
import os
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from workspaces import archives
from workspaces.agent.background import in_background
from workspaces.agent.errors import HostError, printable
from workspaces.agent.host import Machine
from workspaces.agent.network.control_plane import Link
from workspaces.agent.volumes import homes
from workspaces.agent.volumes.folders import StoragePool, WorkspaceFolder
from workspaces.archives import reader, tree_digest
from workspaces.filesystem import disk_usage, remove_tree, sync_disk
from workspaces.protocol import Home, StorageTaskOrder, StorageTaskReport
from workspaces.wording import size

logger = logging.getLogger(__name__)

CHUNK_BYTES = 2**20
_OWN_HOME = "own-home"


def do_chore(order: StorageTaskOrder, machine: Machine, link: Link) -> StorageTaskReport:
    storage = machine.storage
    try:
        workspace = storage.workspace(order.workspace_id)
        match order.kind:
            case "purge":
                storage.purge(order.workspace_id)
            case "trim":
                workspace.clear(order.folders)
                return StorageTaskReport(id=order.id, disk_bytes=disk_usage(workspace.root).bytes)
            case "export":
                return StorageTaskReport(id=order.id, digest=_export(order, storage, link))
            case "import":
                return StorageTaskReport(id=order.id, digest=_import(order, machine, link))
            case "copy":
                _copy(order, machine)
            case "pack":
                _pack(order, storage, link)
        return StorageTaskReport(id=order.id)
    except Exception as error:  # whatever it was, the control plane is waiting to hear
        logger.warning("The %s of workspace %s failed: %s", order.kind, order.workspace_id, error)
        cause = printable(error).rstrip(".")
        return StorageTaskReport(
            id=order.id, problem=f"The {order.kind} failed: {cause}. Mend that, and try again."
        )


def _export(order: StorageTaskOrder, storage: StoragePool, link: Link) -> str:
    root = storage.workspace(order.workspace_id).root
    if not root.is_dir():
        raise HostError(f"its folder is not in {storage.root}, which may not be mounted")
    for earlier in storage.root.glob(f"{root.name}.leaving-*"):
        earlier.unlink(missing_ok=True)
    _leaving_mark(root, order).touch()
    with _tar_stream(lambda packer: packer.add_contents(root)) as blocks:
        link.upload(order.move_id, blocks)
    return tree_digest(root)


def _import(order: StorageTaskOrder, machine: Machine, link: Link) -> str:
    root = machine.storage.workspace(order.workspace_id).root
    if _leaving_mark(root, order).exists():
        raise HostError("the two pools are one folder, so their hosts need the same PODBAY_HOST_STORAGE_POOL")
    if root.exists() and tree_digest(root) == order.digest:
        return order.digest
    with _arriving(root) as incoming:
        with link.download(order.move_id) as stream:
            _unpack(stream, incoming, machine)
        if tree_digest(incoming) != order.digest:
            raise HostError("the files that arrived differ from those that were sent")
        sync_disk(incoming)  # the other copy is removed on the strength of this one
        if root.exists():  # only an explicit delete removes files, even an outdated copy
            root.rename(root.with_suffix(f".replaced-{time.time_ns()}"))
        incoming.rename(root)
    return order.digest


def _leaving_mark(root: Path, order: StorageTaskOrder) -> Path:
    """Tells the original from a copy, for the move will remove whatever lies beside this."""
    return root.with_suffix(f".leaving-{order.move_id}")


def _copy(order: StorageTaskOrder, machine: Machine) -> None:
    """The copy appears whole or not at all, so one that is there is finished."""
    assert order.source_id
    source = machine.storage.workspace(order.source_id, order.home.user)
    root = machine.storage.workspace(order.workspace_id).root
    if root.exists():
        return
    if not source.root.is_dir():
        raise HostError(f"the original's folder is not in {machine.storage.root}, which may not be mounted")
    folders = {source.root / name: str(name) for name in order.folders}
    if "home" in order.folders:
        folders[source.home] = _OWN_HOME

    def add_folders(packer: archives.Packer) -> None:
        for folder, name in folders.items():
            if folder.exists():
                packer.add(folder, name)

    with _arriving(root) as incoming:
        with _tar_stream(add_folders) as blocks:
            _unpack(reader(blocks), incoming, machine)
        _keep_only_own_home(WorkspaceFolder(incoming, order.home.user), order.home)
        sync_disk(incoming)
        incoming.rename(root)


def _keep_only_own_home(copy: WorkspaceFolder, home: Home) -> None:
    """The original may be running, so a home that its members still have in common is split up here."""
    homes.hand_over_common_home(copy, home)
    remove_tree(copy.root / homes.SET_ASIDE)
    if home.common_goes_to != home.user:
        remove_tree(copy.homes)
    if (own := copy.root / _OWN_HOME).exists():
        copy.homes.mkdir(mode=0o700, exist_ok=True)
        own.rename(copy.home)


def _pack(order: StorageTaskOrder, storage: StoragePool, link: Link) -> None:
    """It is sent as it is packed, so a host whose disk is full can still give people their files."""
    folder = storage.workspace(order.workspace_id).root / order.folders[0]
    if not folder.exists():
        raise HostError("there are no such files on the host")
    with _tar_stream(lambda packer: packer.add(folder, order.title)) as blocks:
        link.upload(order.id, _capped(_gzipped(blocks), order.max_bytes))


@contextmanager
def _arriving(root: Path) -> Iterator[Path]:
    """An empty folder beside `root`, which is removed unless it has been renamed."""
    incoming = root.with_suffix(".incoming")
    remove_tree(incoming)
    incoming.mkdir(mode=0o700)
    try:
        yield incoming
    finally:
        remove_tree(incoming)


def _unpack(stream: IO[bytes], folder: Path, machine: Machine) -> None:
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        archives.unpack(tar, folder, check_room=machine.disks.check_room)
    stream.read()  # its padding, after which a failure of the sender's shows


@contextmanager
def _tar_stream(add: Callable[[archives.Packer], None]) -> Iterator[Iterator[bytes]]:
    """The blocks of an archive. Unless it is whole, they end with an error rather than in silence."""
    reading, writing = os.pipe()

    def write() -> None:
        with (
            open(writing, "wb") as pipe,
            tarfile.open(fileobj=pipe, mode="w|", format=tarfile.PAX_FORMAT) as tar,
        ):
            add(packer := archives.Packer(tar))
        if packer.left_out:
            raise HostError(f"a file cannot be read ({packer.left_out[0][-300:]})")

    def blocks() -> Iterator[bytes]:
        yield from iter(lambda: pipe.read(CHUNK_BYTES), b"")
        written.result()

    with open(reading, "rb") as pipe:
        written = in_background(write)
        yield blocks()


def _gzipped(blocks: Iterator[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(level=1, wbits=31)  # the lowest, as checkpoints and data sets hardly shrink
    yield from filter(None, map(packer.compress, blocks))
    yield packer.flush()


def _capped(blocks: Iterator[bytes], limit: int | None) -> Iterator[bytes]:
    sent = 0
    for block in blocks:
        sent += len(block)
        if limit is not None and sent > limit:
            raise HostError(f"the archive would be over the limit of {size(limit)}")
        yield block
