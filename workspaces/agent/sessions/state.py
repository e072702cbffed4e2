"""What a session's thread and the reconcile loop share."""

import logging
import threading
from typing import Any

from workspaces.agent.channel.files import Mailbox
from workspaces.agent.errors import printable
from workspaces.agent.host import Machine
from workspaces.agent.host_folder import Record
from workspaces.agent.runtimes.folder_checks import DISK_FULL
from workspaces.agent.sessions.log import SessionLog
from workspaces.protocol import EndReason, Phase, SessionReport

logger = logging.getLogger(__name__)

NO_SPACE = "No space left on device"  # as Python, Git and pip all say it


class Ended(Exception):
    """The session is over. With no reason, that is because an order said so."""

    def __init__(
        self, reason: EndReason | None = None, message: str = "", *, place_again: bool = False
    ) -> None:
        super().__init__(message)
        self.reason, self.message, self.place_again = reason, printable(message)[:1000], place_again


def no_room() -> Ended:
    remedy = "Delete a workspace and empty the trash, or tell the operator."
    return Ended(EndReason.DISK_FULL, f"Disk full: its host has no room for it. {remedy}")


class SessionState:
    def __init__(self, machine: Machine, record: Record) -> None:
        self.machine = machine
        self.record = record
        spec = record.order.spec
        self.is_job = bool(spec and spec.workload.kind == "job")
        self.log = SessionLog(machine.folder.log_file(record.order.id), spec.secrets.values() if spec else ())
        self.prompted = threading.Event()
        self.disk_alarm = threading.Event()  # a disk is running out, so its use is to be measured at once
        self.unreachable = False  # the runtime did not answer the last question
        self.measured: dict[str, Any] = {}  # fields of `Usage` that change too often to be recorded
        self.lasting_bytes: int | None = None  # of disk, once the scratch space has gone with the sandbox
        self._saved = record
        self._complaints: set[tuple[str, int | None]] = set()
        self._lock = threading.RLock()

    @property
    def mailbox(self) -> Mailbox:
        return self.machine.folder.mailbox(self.record.sandbox)

    def remember(self, **changes: Any) -> None:
        """Change the record and save it. If the disk is full, the next call tries again."""
        with self._lock:
            self.record = self.record.model_copy(update=changes)
            if self.record != self._saved:
                try:
                    self.machine.folder.save(self.record)
                    self._saved = self.record
                except OSError as error:
                    self.complain("could not be recorded", error)

    def complain(self, what: str, error: OSError) -> None:
        """Log each kind of failure once, though it may recur every second."""
        if (what, error.errno) not in self._complaints:
            self._complaints.add((what, error.errno))
            logger.error("Session %s %s: %s", self.record.order.id, what, error)

    @property
    def met_full_disk(self) -> bool:
        return any(number in DISK_FULL for _, number in self._complaints)

    def amend(self, *, also: dict[str, Any] | None = None, **changes: Any) -> bool:
        """Change the report, and with it the rest of the record by `also`. Says whether that is news."""
        with self._lock:
            before = self.record.report
            self.remember(report=before.model_copy(update=changes), **(also or {}))
            return self.record.report != before

    def announce(self, **changes: Any) -> None:
        """Amend the report, and have it sent at once."""
        if self.amend(**changes):
            self.machine.news()

    def note_reachable(self, reachable: bool) -> None:
        if self.unreachable == reachable:
            self.unreachable = not reachable
            self.machine.news()

    def pause(self, seconds: float) -> None:
        """Sleep until prompted, and end the session if that is the order."""
        if self.record.order.wanted != "stop":
            self.prompted.wait(max(0, seconds))
            self.prompted.clear()
        if self.record.order.wanted == "stop":
            raise Ended

    def take_log(self) -> bool:
        """Add what the sandbox has written since the last time, and say whether there was any."""
        position = self.record.log_read
        if text := self.mailbox.log(position):
            self.log.append(text.decode(errors="replace"))
            self.remember(log_read=position + len(text))
        return bool(text)

    def tell_status(self) -> None:
        record = self.record
        status = {
            "ready_at": record.report.ready_at and record.report.ready_at.timestamp(),
            "idle_limit_seconds": record.order.idle_limit_seconds,
            "warnings": record.report.warnings,
            "run": record.order.wanted == "run",
            "stopping": record.ending,
            "end_reason": record.report.end_reason,
        }
        self.mailbox.tell("status", status)

    def report(self) -> SessionReport:
        report = self.record.report
        chunk, more = self.log.next_chunk()
        phase = Phase.UNKNOWN if self.unreachable else report.phase
        if more:
            self.machine.news()
            phase = Phase.STOPPING if phase is Phase.GONE else phase  # nothing is heard after `gone`
        left = {"disk_bytes": self.lasting_bytes} if phase is Phase.GONE else {}
        usage = report.usage.model_copy(update=self.measured | left)
        return report.model_copy(update={"phase": phase, "log": chunk, "usage": usage})
