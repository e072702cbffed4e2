"""A session's own thread, so that neither the control plane nor another session can hold up its deadline."""

import logging
import threading
import time
from contextlib import nullcontext, suppress

from workspaces.agent.errors import HostError, RuntimeUnavailable, SetupError
from workspaces.agent.host import Machine, new_sandbox_id, new_token
from workspaces.agent.host_folder import Record
from workspaces.agent.runtimes.folder_checks import DISK_FULL
from workspaces.agent.sessions import jobs
from workspaces.agent.sessions.disk_monitor import DiskGuard
from workspaces.agent.sessions.monitor import Guard
from workspaces.agent.sessions.startup import Start
from workspaces.agent.sessions.state import Ended, SessionState, no_room
from workspaces.agent.sessions.warm_pool import WarmPool
from workspaces.protocol import EndReason, Phase, SessionOrder, SessionReport, SessionSpec

logger = logging.getLogger(__name__)

STOP_SECONDS = 18  # more than the sandbox's first process allows for saving and shutting down


class Session:
    def __init__(self, machine: Machine, pool: WarmPool, record: Record) -> None:
        self.state = SessionState(machine, record)
        self.id = record.order.id
        self._pool = pool
        self._thread = threading.Thread(target=self._run, name=f"session-{self.id}", daemon=True)

    @classmethod
    def ordered(cls, machine: Machine, pool: WarmPool, order: SessionOrder) -> "Session":
        """Any order but `start` finds nothing here, and is answered with `gone`."""
        report = SessionReport(id=order.id, phase=Phase.PREPARING)
        if order.wanted == "stop":
            report = SessionReport(id=order.id, phase=Phase.GONE)
        elif order.wanted == "run" or order.spec is None:
            message = "The session's sandbox is no longer on its host. Its files are safe; start it again."
            report = SessionReport(
                id=order.id, phase=Phase.GONE, end_reason=EndReason.EXITED, message=message
            )
        record = Record(
            order=order,
            report=report,
            isolation=machine.runtime.isolation,
            sandbox=new_sandbox_id(),
            token=new_token(),
        )
        with suppress(OSError):  # a start then fails with the cause, at its first write
            machine.folder.save(record)
        return cls(machine, pool, record)

    @property
    def sandbox(self) -> str:
        return self.state.record.sandbox

    @property
    def spec(self) -> SessionSpec | None:
        return self.state.record.order.spec

    @property
    def gone(self) -> bool:
        return self.state.record.report.phase is Phase.GONE

    @property
    def is_ending(self) -> bool:
        return self.state.record.ending and not self.gone

    def begin(self) -> None:
        if not self.gone:
            self._thread.start()

    def obey(self, order: SessionOrder) -> None:
        before = self.state.record.order
        wanted = "stop" if before.wanted == "stop" else order.wanted
        order = order.model_copy(update={"spec": before.spec, "wanted": wanted})
        if order != before:
            self.state.remember(order=order)
            self.state.prompted.set()

    def dismiss(self) -> None:
        self.obey(self.state.record.order.model_copy(update={"wanted": "stop"}))

    def look_at_disks(self) -> None:
        self.state.disk_alarm.set()
        self.state.prompted.set()

    def _run(self) -> None:
        disk = DiskGuard(self.state)
        if not self.state.record.ending:
            ended = self._live(disk)
            logger.info("Session %s ends: %s", self.id, ended.message or "as ordered")
            self.state.announce(
                phase=Phase.STOPPING,
                end_reason=ended.reason,
                message=ended.message,
                place_again=ended.place_again,
                also={"ending": True},
            )
        self._stop(disk)

    def _live(self, disk: DiskGuard) -> Ended:
        state = self.state
        try:
            if state.record.report.ready_at is None:
                with nullcontext() if state.is_job else self._pool.yielding():
                    Start(state, self._pool, disk).run()
                logger.info("Session %s is ready", self.id)
            Guard(state, disk).run()
        except Ended as ended:
            return ended
        except SetupError as error:
            return Ended(EndReason.SETUP_FAILED, str(error))
        except Exception as error:
            return self._our_fault(error)
        return Ended()

    def _our_fault(self, error: Exception) -> Ended:
        expected = isinstance(error, HostError | OSError)
        logger.error("Session %s failed: %s", self.id, error, exc_info=not expected)
        reason = EndReason.EXITED if self.state.record.report.ready_at else EndReason.SETUP_FAILED
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            return no_room()
        cause = str(error).rstrip(".")[:700] if expected else "an error in Podbay"
        return Ended(
            reason,
            f"The host failed, not your workspace: {cause}. Start again, or quote {self.id} to the operator.",
            place_again=isinstance(error, RuntimeUnavailable) and not self.state.record.launched,
        )

    def _stop(self, disk: DiskGuard) -> None:
        state = self.state
        with suppress(OSError):  # there may be no sandbox yet
            state.tell_status()
        while state.record.prepared or state.record.claimed:
            try:
                state.machine.runtime.stop(self.sandbox, STOP_SECONDS)
                break
            except (RuntimeUnavailable, OSError) as error:
                if not state.unreachable:
                    logger.warning("Session %s cannot be stopped yet: %s", self.id, error)
                state.note_reachable(False)
                time.sleep(1)
        state.note_reachable(True)
        state.measured |= {"memory_bytes": None}
        if state.is_job:
            jobs.collect(state)
        if state.record.prepared:
            disk.measure_what_is_left()
        # A stop may have come between the fill and the look that would have seen it.
        filled = state.record.report.filled or state.mailbox.setup().filled
        state.announce(phase=Phase.GONE, endpoint=None, filled=filled)
