"""A session's own thread, so that neither the control plane nor another session can hold up its deadline."""

import logging
import threading
import time
from contextlib import nullcontext, suppress

from workspaces.agent.background import in_background
from workspaces.agent.errors import HostError, RuntimeUnavailable, SetupError, printable
from workspaces.agent.host import Host
from workspaces.agent.sessions import endings, team
from workspaces.agent.sessions.disk_monitor import DiskMonitor
from workspaces.agent.sessions.monitor import SessionMonitor
from workspaces.agent.sessions.records import RecordStore, SessionRecord
from workspaces.agent.sessions.sandboxes import new_sandbox_id, new_token
from workspaces.agent.sessions.startup import Startup
from workspaces.agent.sessions.state import SessionEnded, SessionState
from workspaces.agent.sessions.warm_pool import WarmPool
from workspaces.filesystem import DISK_FULL_ERRORS
from workspaces.protocol import EndReason, Phase, SessionOrder, SessionReport, SessionSpec

logger = logging.getLogger(__name__)

STOP_SECONDS = 18  # more than the sandbox's first process allows for saving and shutting down
MAX_OUTPUT_NAMES = 50
LISTING_SECONDS = 60


class Session:
    """Takes one session through `Startup` and `SessionMonitor` to its stop, from wherever its record is."""

    def __init__(self, host: Host, pool: WarmPool, records: RecordStore, record: SessionRecord) -> None:
        self.state = SessionState(host, records, record)
        self.id = record.order.id
        self._host = host
        self._pool = pool
        self._thread = threading.Thread(target=self._run, name=f"session-{self.id}", daemon=True)

    @classmethod
    def from_order(cls, host: Host, pool: WarmPool, records: RecordStore, order: SessionOrder) -> "Session":
        """Record a session that this host does not have. Any order but `start` is answered with `gone`."""
        report = SessionReport(id=order.id, phase=Phase.PREPARING)
        if order.wanted == "stop":
            report = SessionReport(id=order.id, phase=Phase.GONE)
        elif order.wanted == "run" or order.spec is None:
            message = "The session's sandbox is no longer on its host. Its files are safe; start it again."
            report = SessionReport(
                id=order.id, phase=Phase.GONE, end_reason=EndReason.EXITED, message=message
            )
        record = SessionRecord(
            order=order,
            report=report,
            isolation=host.runtime.traits.isolation,
            sandbox=new_sandbox_id(),
            token=new_token(),
        )
        with suppress(OSError):  # a start then fails with the cause, at its first write
            records.save(record)
        return cls(host, pool, records, record)

    @property
    def sandbox_id(self) -> str:
        return self.state.sandbox_id

    @property
    def spec(self) -> SessionSpec | None:
        return self.state.record.order.spec

    @property
    def is_gone(self) -> bool:
        return self.state.record.report.phase is Phase.GONE

    @property
    def is_ending(self) -> bool:
        return self.state.record.ending and not self.is_gone

    def start(self) -> None:
        """Start the thread, unless the session has nothing left to do."""
        if not self.is_gone:
            self._thread.start()

    def apply_order(self, order: SessionOrder) -> None:
        """Take a newer order. The spec stays as it first came, and a stop cannot be taken back."""
        before = self.state.record.order
        wanted = "stop" if before.wanted == "stop" else order.wanted
        order = order.model_copy(update={"spec": before.spec, "wanted": wanted})
        if order != before:
            self.state.update_record(order=order)
            self.state.wake_up.set()

    def request_stop(self) -> None:
        """Have the session stop, as if it had been ordered to."""
        self.apply_order(self.state.record.order.model_copy(update={"wanted": "stop"}))

    def request_disk_check(self) -> None:
        """Have the session measure its files at once."""
        self.state.disk_alarm.set()
        self.state.wake_up.set()

    def _run(self) -> None:
        disk = DiskMonitor(self.state)
        if not self.state.record.ending:
            ended = self._run_until_ended(disk)
            logger.info("Session %s ends: %s", self.id, ended.message or "as ordered")
            self.state.report_now(
                phase=Phase.STOPPING,
                end_reason=ended.reason,
                message=ended.message,
                place_again=ended.place_again,
                with_record={"ending": True},
            )
        self._stop(disk)

    def _run_until_ended(self, disk: DiskMonitor) -> SessionEnded:
        state = self.state
        try:
            ipus = team.allocate(state)
            if state.record.report.ready_at is None:
                with nullcontext() if state.runs_command else self._pool.refilling_paused():
                    Startup(state, self._pool, disk, ipus).run()
                logger.info("Session %s is ready", self.id)
            SessionMonitor(state, disk).run()
        except SessionEnded as ended:
            return ended
        except SetupError as error:
            return endings.setup_failed(str(error))
        except Exception as error:
            return self._host_failed(error)

    def _host_failed(self, error: Exception) -> SessionEnded:
        expected = isinstance(error, HostError | OSError)
        logger.error("Session %s failed: %s", self.id, error, exc_info=not expected)
        if isinstance(error, OSError) and error.errno in DISK_FULL_ERRORS:
            return endings.disk_full()
        cause = str(error).rstrip(".")[:700] if expected else "an error in Podbay"
        return SessionEnded(
            EndReason.EXITED if self.state.record.report.ready_at else EndReason.SETUP_FAILED,
            f"The host failed, not your workspace: {cause}. Start again, or quote {self.id} to the operator.",
            place_again=isinstance(error, RuntimeUnavailable) and not self.state.record.launched,
        )

    def _stop(self, disk: DiskMonitor) -> None:
        state, host = self.state, self._host
        with suppress(OSError):  # there may be no channel yet
            state.send_status(state.status())
        if state.record.prepared or state.record.claimed:
            self._stop_sandbox()
        state.set_runtime_answers(True)
        team.release(state)
        state.live_usage |= {"memory_bytes": None}
        if state.runs_command:
            state.collect_log()
        if state.is_job and state.record.prepared:
            state.collect_results()
            self._list_outputs()
        if state.record.prepared:
            disk.measure_what_is_left()
        # A stop may have come between the fill and the poll that would have seen it.
        filled = state.record.report.filled or host.channel.read_setup(self.sandbox_id).filled
        state.report_now(phase=Phase.GONE, endpoint=None, filled=filled)

    def _list_outputs(self) -> None:
        try:
            listing = in_background(lambda: self._host.volumes.collect_outputs(self.state.volume))
            outputs = listing.result(LISTING_SECONDS)
        except (HostError, OSError) as error:  # the files stay, and the IPUs must not wait for their names
            logger.warning("The outputs of session %s could not be listed: %s", self.id, error)
        else:
            self.state.update_report(outputs=[printable(name) for name in outputs[:MAX_OUTPUT_NAMES]])

    def _stop_sandbox(self) -> None:
        """Try until it is done, for the IPUs are not free before."""
        while True:
            try:
                team.stop_all(self.state, STOP_SECONDS)
                return
            except (RuntimeUnavailable, OSError) as error:
                if self.state.runtime_answers:
                    logger.warning("Session %s cannot be stopped yet: %s", self.id, error)
                self.state.set_runtime_answers(False)
                time.sleep(1)
