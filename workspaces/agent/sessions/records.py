"""What the agent must remember of each session, so that the next agent can adopt it."""

import logging
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ValidationError, field_validator

from workspaces.agent.config import Isolation
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.sessions.disk_rules import QuotaState
from workspaces.filesystem import write_atomically
from workspaces.protocol import SessionOrder, SessionReport

logger = logging.getLogger(__name__)


class SessionRecord(BaseModel, frozen=True):
    """A session as it is saved. That comes before its sandbox is made, so one with no record is an orphan.

    An upgraded agent reads what an earlier release saved, so these names must not change.
    """

    order: SessionOrder
    report: SessionReport
    isolation: Isolation
    sandbox: str
    token: str
    claimed: bool = False  # the sandbox is from the warm pool, so it runs already
    prepared: bool = False  # its channel has the spec and the session
    launched: bool = False
    team_addresses: list[str] = []
    ending: bool = False
    step_began: float = 0  # Unix seconds
    log_read: int = 0  # bytes of the sandbox's log
    disk: QuotaState = QuotaState()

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


class RecordStore:
    """Keeps a record and a log for each session, in the host's folder."""

    def __init__(self, folder: HostFolder) -> None:
        self._root = folder.sessions

    def all(self) -> list[SessionRecord]:
        """Read every record, and remove those that are damaged."""
        records = []
        for file in self._root.glob("*.json"):
            try:
                records.append(SessionRecord.model_validate_json(file.read_bytes()))
            except ValidationError:
                logger.warning("%s is damaged, as after a power cut; its sandbox counts as an orphan", file)
                file.unlink()
            except FileNotFoundError:
                pass
        return records

    def save(self, record: SessionRecord) -> None:
        """Write a record, which holds secrets, so that only the agent can read it."""
        write_atomically(self._root / f"{record.order.id}.json", record.model_dump_json(), 0o600)

    def log_file(self, session_id: UUID) -> Path:
        """Name the file with a session's log."""
        return self._root / f"{session_id}.log"

    def remove(self, session_id: UUID) -> None:
        """Remove a session's record and its log."""
        self.log_file(session_id).unlink(missing_ok=True)
        (self._root / f"{session_id}.json").unlink(missing_ok=True)
