"""What a session's thread and the reconcile loop share."""

import hashlib
import logging
import threading
from typing import Any

from workspaces.agent.errors import printable
from workspaces.agent.host import Host
from workspaces.agent.sessions.log import SessionLog
from workspaces.agent.sessions.records import RecordStore, SessionRecord
from workspaces.agent.sessions.results import LatestResults
from workspaces.agent.volumes.base import VolumeId
from workspaces.filesystem import DISK_FULL_ERRORS
from workspaces.protocol import EndReason, Phase, SessionReport, SessionSpec
from workspaces.protocol.sandbox import SessionStatus

logger = logging.getLogger(__name__)


class SessionEnded(Exception):
    """The session is over. With no reason, that is because an order said so."""

    def __init__(
        self, reason: EndReason | None = None, message: str = "", *, place_again: bool = False
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = printable(message)[:1000]
        self.place_again = place_again


class SessionState:
    """A session's record, its log, and what has been measured of it."""

    def __init__(self, host: Host, records: RecordStore, record: SessionRecord) -> None:
        self.host = host
        self.record = record
        secrets = record.order.spec.secrets.values() if record.order.spec else ()
        self.log = SessionLog(records.log_file(record.order.id), secrets)
        self.results = LatestResults()
        self.wake_up = threading.Event()  # cuts `sleep` short
        self.disk_alarm = threading.Event()  # a disk is running out, so its use is to be measured at once
        self.runtime_answers = True  # as it did the last time that it was asked about this session
        self.live_usage: dict[str, Any] = {}  # fields of `Usage` that change too often to be saved
        self.volume_bytes: int | None = None  # what is left once the scratch space has gone with the sandbox
        self._records = records
        self._saved = record
        self._logged_errors: set[tuple[str, int | None]] = set()
        self._lock = threading.RLock()

    @property
    def sandbox_id(self) -> str:
        return self.record.sandbox

    @property
    def team_ids(self) -> list[str]:
        """The sandboxes of a launcher's workers. They follow from its own, and so need no record."""
        spec = self.record.order.spec
        workers = spec.workload.team if spec and spec.workload.kind == "job" else 0
        return [hashlib.sha256(f"{self.sandbox_id}/{n}".encode()).hexdigest()[:32] for n in range(workers)]

    @property
    def sandbox_ids(self) -> list[str]:
        return [self.sandbox_id, *self.team_ids]

    @property
    def spec(self) -> SessionSpec:
        """What was ordered. Only a session that was gone from the first has none."""
        assert self.record.order.spec
        return self.record.order.spec

    @property
    def volume(self) -> VolumeId:
        return VolumeId.of(self.spec)

    @property
    def is_job(self) -> bool:
        return self.spec.workload.kind == "job"

    @property
    def runs_command(self) -> bool:
        """Whether its sandbox runs something else than Jupyter, whose output belongs in the log."""
        return self.spec.workload.kind in ("job", "deployment")

    @property
    def met_full_disk(self) -> bool:
        """Whether one of the agent's own writes for this session has failed for want of room."""
        return any(number in DISK_FULL_ERRORS for _, number in self._logged_errors)

    def update_record(self, **changes: Any) -> None:
        """Change the record and save it. If the disk is full, the next call tries again."""
        with self._lock:
            self.record = self.record.model_copy(update=changes)
            if self.record != self._saved:
                try:
                    self._records.save(self.record)
                    self._saved = self.record
                except OSError as error:
                    self.log_error_once("could not be recorded", error)

    def update_report(self, *, with_record: dict[str, Any] | None = None, **changes: Any) -> bool:
        """Change the report, and say whether it differs now. `with_record` is saved in the same write."""
        with self._lock:
            before = self.record.report
            self.update_record(report=before.model_copy(update=changes), **(with_record or {}))
            return self.record.report != before

    def report_now(self, **changes: Any) -> None:
        """Change the report, and have it sent at once if it differs."""
        if self.update_report(**changes):
            self.host.request_sync()

    def set_runtime_answers(self, answers: bool) -> None:
        """Note whether the runtime could be asked. While it cannot, the session is reported `unknown`."""
        if answers != self.runtime_answers:
            self.runtime_answers = answers
            self.host.request_sync()

    def log_error_once(self, what: str, error: OSError) -> None:
        """Log each kind of failure once, though it may recur every second."""
        if (what, error.errno) not in self._logged_errors:
            self._logged_errors.add((what, error.errno))
            logger.error("Session %s %s: %s", self.record.order.id, what, error)

    def sleep(self, seconds: float) -> None:
        """Wait, unless woken, and raise `SessionEnded` if the order is to stop."""
        if self.record.order.wanted != "stop":
            self.wake_up.wait(max(0, seconds))
            self.wake_up.clear()
        if self.record.order.wanted == "stop":
            raise SessionEnded

    def collect_log(self) -> bool:
        """Add what the sandbox has written since the last time, and say whether there was any."""
        offset = self.record.log_read
        if text := self.host.channel.read_log(self.sandbox_id, offset):
            self.log.append(text.decode(errors="replace"))
            self.update_record(log_read=offset + len(text))
        return bool(text)

    def collect_results(self) -> None:
        """Read a job's metrics and provenance, for a later report."""
        self.results.update(self.host.channel.read_results(self.sandbox_id))

    def send_deadline(self, unix_seconds: float) -> None:
        for id in self.sandbox_ids:
            self.host.channel.send_deadline(id, unix_seconds)

    def send_status(self, status: SessionStatus) -> None:
        for id in self.sandbox_ids:
            self.host.channel.send_status(id, status)

    def status(self) -> SessionStatus:
        """Give what the sandbox should know of its session now."""
        record = self.record
        return SessionStatus(
            ready_at=record.report.ready_at.timestamp() if record.report.ready_at else None,
            idle_limit_seconds=record.order.idle_limit_seconds,
            warnings=record.report.warnings,
            run=record.order.wanted == "run",
            team=record.team_addresses,
            stopping=record.ending,
            end_reason=record.report.end_reason,
        )

    def report(self, *, with_results: bool) -> SessionReport:
        """Give what the control plane should know now, with the next piece of the log."""
        report = self.record.report
        chunk, more_log_follows = self.log.next_chunk()
        phase = report.phase if self.runtime_answers else Phase.UNKNOWN
        results = self.results.unsent()
        if more_log_follows or (results and not with_results and phase is Phase.GONE):
            self.host.request_sync()
            if phase is Phase.GONE:  # after which nothing more would be heard
                phase = Phase.STOPPING
        usage = report.usage.model_copy(update=self.live_usage)
        if phase is Phase.GONE:
            usage = usage.model_copy(update={"disk_bytes": self.volume_bytes})
        live = {"phase": phase, "log": chunk, "usage": usage, "results": results if with_results else None}
        return report.model_copy(update=live)
