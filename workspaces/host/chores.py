"""Work on the files of a workspace that has no session: removing them, and moving them between pools."""

import logging
import os
import time

from workspaces.host import archive
from workspaces.host.errors import HostError, printable
from workspaces.host.files import remove_tree
from workspaces.host.link import Link
from workspaces.host.storage import StoragePool
from workspaces.protocol import ChoreOrder, ChoreReport

logger = logging.getLogger(__name__)


def do_chore(order: ChoreOrder, storage: StoragePool, link: Link) -> ChoreReport:
    try:
        if order.kind == "purge":
            storage.purge(order.workspace_id)
            return ChoreReport(id=order.id)
        if order.kind == "export":
            return ChoreReport(id=order.id, digest=_export(order, storage, link))
        return ChoreReport(id=order.id, digest=_import(order, storage, link))
    except Exception as error:  # whatever it was, the control plane is waiting to hear
        logger.warning("The %s of workspace %s failed: %s", order.kind, order.workspace_id, error)
        cause = printable(error).rstrip(".")
        return ChoreReport(
            id=order.id, problem=f"The {order.kind} failed: {cause}. Mend that, and try again."
        )


def _export(order: ChoreOrder, storage: StoragePool, link: Link) -> str:
    root = storage.workspace(order.workspace_id).root
    link.upload(order.move_id, archive.pack(root))
    return archive.digest(root)


def _import(order: ChoreOrder, storage: StoragePool, link: Link) -> str:
    root = storage.workspace(order.workspace_id).root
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
