"""The agent's own folder: its lock, its identity, and what it must remember of each session."""

import fcntl
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ValidationError, field_validator

from workspaces.agent.channel.files import Mailbox
from workspaces.agent.config import Isolation
from workspaces.agent.errors import HostError
from workspaces.agent.runtimes.base import Identity
from workspaces.agent.sessions.disk_rules import DiskWatch
from workspaces.filesystem import make_folder, write_atomically
from workspaces.protocol import SessionOrder, SessionReport

logger = logging.getLogger(__name__)

LOCK_WAIT_SECONDS = 3


class Record(BaseModel, frozen=True):
    """Saved before its sandbox is made, so a sandbox with no record is an orphan."""

    order: SessionOrder
    report: SessionReport
    isolation: Isolation
    sandbox: str
    token: str
    claimed: bool = False  # the sandbox is from the warm pool, so it runs already
    prepared: bool = False  # the control folder is complete
    launched: bool = False
    ending: bool = False
    step_began: float = 0
    log_read: int = 0
    disk: DiskWatch = DiskWatch()

    @field_validator("order", mode="before")
    @classmethod
    def _upgrade_order(cls, order: Any) -> Any:
        """Read an order as release 0.1.0 saved it, with flags in the place of a workload."""
        spec = order.get("spec") if isinstance(order, dict) else None
        if not isinstance(spec, dict) or "workload" in spec:
            return order
        if spec.get("command"):
            workload = {"kind": "job", "command": spec["command"]}
        else:
            kind = "files" if spec.get("files_only") else "notebook"
            workload = {"kind": kind, "interface": spec.get("interface", "lab")}
        return order | {"spec": spec | {"workload": workload}}


class HostFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.sandboxes = root / "sandboxes"
        self._sessions = root / "sessions"

    def create(self) -> None:
        try:
            # Process sandboxes must pass through, but have no business listing.
            for folder, mode in ((self.root, 0o711), (self.sandboxes, 0o711), (self._sessions, 0o700)):
                make_folder(folder, mode)
        except OSError as error:
            raise HostError(
                f"The host's folder {self.root} cannot be written: {error.strerror}. "
                "Set PODBAY_HOST_DIR to a folder that can."
            ) from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.create()
        with (self.root / "agent.lock").open("w") as lock:
            limit = time.monotonic() + LOCK_WAIT_SECONDS  # the last agent may be on its way out
            while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > limit:
                    raise HostError(
                        f"Another agent is running on {self.root}. Stop it, or set another PODBAY_HOST_DIR."
                    )
                time.sleep(0.05)
            yield

    def identity(self) -> Identity | None:
        try:
            return Identity.model_validate_json((self.root / "identity.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def save_identity(self, identity: Identity) -> None:
        write_atomically(self.root / "identity.json", identity.model_dump_json())

    def mailbox(self, sandbox_id: str) -> Mailbox:
        return Mailbox(self.sandboxes / sandbox_id)

    def log_file(self, session_id: UUID) -> Path:
        return self._sessions / f"{session_id}.log"

    def records(self) -> list[Record]:
        records = []
        for file in self._sessions.glob("*.json"):
            try:
                records.append(Record.model_validate_json(file.read_bytes()))
            except ValidationError:
                logger.warning("%s is damaged, as after a power cut; its sandbox counts as an orphan", file)
                file.unlink()
            except FileNotFoundError:
                pass
        return records

    def save(self, record: Record) -> None:
        write_atomically(self._sessions / f"{record.order.id}.json", record.model_dump_json(), 0o600)

    def forget(self, session_id: UUID) -> None:
        self.log_file(session_id).unlink(missing_ok=True)
        (self._sessions / f"{session_id}.json").unlink(missing_ok=True)


def agent_is_running(root: Path) -> bool:
    try:
        with (root / "agent.lock").open() as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
    except OSError:
        return True  # somebody else's, so there is no telling


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
