"""The reconcile loop: report what is, hear what should be, and close the difference."""

import logging
import math
import threading
from concurrent.futures import Future
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn
from uuid import UUID

from workspaces import heartbeat
from workspaces.agent.background import in_background
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.host import Host
from workspaces.agent.host_folder import HostIdentity
from workspaces.agent.housekeeping import Housekeeping
from workspaces.agent.network.control_plane import ControlPlaneClient
from workspaces.agent.network.wake_listener import WakeListener
from workspaces.agent.runtimes.selection import RuntimeParts
from workspaces.agent.sessions import results, source_checks
from workspaces.agent.sessions.records import RecordStore
from workspaces.agent.sessions.session import Session
from workspaces.agent.sessions.source_checks import SourceCheck
from workspaces.agent.sessions.warm_pool import WarmPool
from workspaces.agent.volumes.storage_tasks import run_storage_task
from workspaces.protocol import (
    HostFacts,
    Orders,
    Phase,
    Report,
    SessionOrder,
    SessionReport,
    SessionSpec,
    StorageTaskReport,
)

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1


class Reconciler:
    """The agent's main loop. Only its thread changes the tables here, and it waits for no runtime or disk."""

    def __init__(self, config: HostConfig, parts: RuntimeParts) -> None:
        self._sync_wanted = threading.Event()
        self._host = Host(config, parts, self._sync_wanted.set)
        self._control_plane = ControlPlaneClient(config)
        self._wake_listener = WakeListener(self._sync_wanted.set)
        self._housekeeping = Housekeeping(self._host, self._owned_sandboxes)
        self._pool = WarmPool(self._host, lambda: self._housekeeping.host_is_ready)
        self._records = RecordStore(self._host.folder)
        self._sessions = {
            record.order.id: Session(self._host, self._pool, self._records, record)
            for record in self._records.all()
        }
        self._adopted = set(self._sessions)
        self._held_back: list[SessionOrder] = []
        self._checks: dict[UUID, SourceCheck] = {}
        self._check_slots = threading.Semaphore(source_checks.AT_ONCE)
        self._storage_tasks: dict[UUID, Future[StorageTaskReport]] = {}
        self._last_error = ""

    def run(self) -> NoReturn:
        """Adopt the recorded sessions, start the other threads, and then sync for ever."""
        for session in self._sessions.values():
            session.start()
        self._housekeeping.start()
        self._pool.start()
        self._host.free_space.start(self._on_disk_alarm, self._no_session_is_ending)
        while True:
            self._sync_wanted.clear()
            pause = self._reconcile()
            self._sync_wanted.wait(pause)

    def _reconcile(self) -> float:
        """Sync once, act on the orders, and return how many seconds the next pass can wait."""
        try:
            report = self._report()
            orders = self._control_plane.sync(report)
            self._apply_to_host(orders)
            self._apply_to_sessions(orders, report)
            self._apply_to_checks(orders)
            self._apply_to_storage_tasks(orders)
        except (HostError, OSError) as error:
            if str(error) != self._last_error:
                logger.warning("%s Sessions and their deadlines carry on.", error)
            self._last_error = str(error)
            return RETRY_SECONDS
        if self._last_error:
            logger.info("The control plane answers")
        self._last_error = ""
        heartbeat.beat()
        return orders.sync_seconds

    def _report(self) -> Report:
        # Before the facts, so that a session's faulty IPUs are among them.
        due = self._results_due()
        sessions = [each.state.report(with_results=each.id in due) for each in self._sessions.values()]
        sessions += [
            SessionReport(id=order.id, phase=Phase.PREPARING if order.wanted == "start" else Phase.UNKNOWN)
            for order in self._held_back
        ]
        # An earlier agent's sessions may run on builds that nothing else names.
        has_adopted_sessions = not self._adopted.isdisjoint(self._sessions)
        return Report(
            sent_at=datetime.now(UTC),
            facts=self._facts(),
            sessions=sessions,
            checks=[check.report for check in self._checks.values() if check.report],
            storage_tasks=[task.result() for task in self._storage_tasks.values() if task.done()],
            wants_pinned_images=self._housekeeping.pruning_is_due and not has_adopted_sessions,
        )

    def _results_due(self) -> list[UUID]:
        """Choose the sessions whose results have waited longest."""
        since = {id: session.state.results.unsent_since for id, session in self._sessions.items()}
        return sorted(since, key=lambda id: since[id] or math.inf)[: results.PER_REPORT]

    def _facts(self) -> HostFacts:
        host, traits = self._host, self._host.runtime.traits
        is_unfenced = traits.has_networks and not host.runtime.isolates_network
        storage = host.free_space.storage_bytes
        return HostFacts(
            ipus=host.devices.ipu_count,
            simulated=host.devices.simulated,
            cores=host.config.cores,
            memory_bytes=host.config.memory_bytes,
            usable_cores=traits.capacity.cores,
            usable_memory_bytes=traits.capacity.memory_bytes,
            storage_pool=host.pool_name,
            isolation=f"{traits.isolation}-unfenced" if is_unfenced else traits.isolation,  # type: ignore[arg-type]
            ready=self._housekeeping.host_is_ready,
            disk_full=host.free_space.is_low,
            disk_bytes=storage.total if storage else None,
            disk_free_bytes=storage.free if storage else None,
            faulty_ipus=sorted(host.device_health.faulty),
            warm_sandboxes=self._pool.ready_ids(),
            notices=self._housekeeping.notices(),
        )

    def _apply_to_host(self, orders: Orders) -> None:
        identity = HostIdentity(installation=orders.installation, host=orders.host)
        is_new = identity != self._host.identity
        if is_new:
            self._host.folder.save_identity(identity)
            self._host.identity = identity
        self._pool.expect(orders.warm_sandboxes)
        self._wake_listener.listen(orders.broker_url, orders.host)
        self._housekeeping.after_sync(orders.broker_url, new_identity=is_new)
        if orders.pinned_images is not None:
            self._housekeeping.start_pruning(orders.pinned_images)

    def _apply_to_sessions(self, orders: Orders, sent: Report) -> None:
        ordered = {order.id: order for order in orders.sessions}
        for reported in sent.sessions:
            session, order = self._sessions.get(reported.id), ordered.get(reported.id)
            if session is None:  # it was held back
                continue
            if reported.log:
                session.state.log.mark_delivered(reported.log)
            if reported.results:
                session.state.results.mark_delivered(reported.results)
            placed_here_again = reported.place_again and order is not None and order.wanted == "start"
            if reported.phase is Phase.GONE and (order is None or placed_here_again):
                self._records.remove(reported.id)
                del self._sessions[reported.id]
            elif order is None:
                session.request_stop()
            else:
                session.apply_order(order)
        self._held_back = []
        for order in orders.sessions:
            if order.id not in self._sessions:
                self._add_session(order)

    def _add_session(self, order: SessionOrder) -> None:
        # An orphan, or a session on its way out, may still hold these IPUs or these files.
        conflicts = order.wanted == "start" and order.spec and self._conflicts_with_a_session(order.spec)
        if conflicts or not self._housekeeping.has_swept:
            self._held_back.append(order)
            return
        session = Session.from_order(self._host, self._pool, self._records, order)
        self._sessions[order.id] = session
        session.start()
        if session.is_gone:
            self._sync_wanted.set()

    def _apply_to_checks(self, orders: Orders) -> None:
        ordered = {order.session_id: order for order in orders.checks}
        for session_id in self._checks.keys() - ordered.keys():
            self._checks[session_id].cancelled.set()
            if self._checks[session_id].report:
                del self._checks[session_id]
        for session_id in ordered.keys() - self._checks.keys():
            self._checks[session_id] = SourceCheck(self._host, ordered[session_id], self._check_slots)
            self._checks[session_id].start()

    def _apply_to_storage_tasks(self, orders: Orders) -> None:
        ordered = {order.id: order for order in orders.storage_tasks}
        self._storage_tasks = {
            id: task for id, task in self._storage_tasks.items() if id in ordered or not task.done()
        }
        in_use = {spec.workspace_id for spec in self._live_specs()}
        for id, order in ordered.items():
            may_begin = order.kind in ("pack", "read") or order.workspace_id not in in_use
            if id not in self._storage_tasks and may_begin and self._housekeeping.has_swept:
                work = partial(run_storage_task, order, self._host.volumes, self._control_plane)
                self._storage_tasks[id] = in_background(work, self._sync_wanted.set)

    def _live_specs(self) -> list[SessionSpec]:
        return [session.spec for session in self._sessions.values() if session.spec and not session.is_gone]

    def _conflicts_with_a_session(self, spec: SessionSpec) -> bool:
        return any(
            live.workspace_id == spec.workspace_id or live.partition.overlaps(spec.partition)
            for live in self._live_specs()
        )

    # Other threads call these, so each copies a table before it reads it.

    def _owned_sandboxes(self) -> set[str]:
        owned = set(self._pool.sandbox_ids())  # first, since sandboxes pass from the pool to sessions
        live = [session for session in list(self._sessions.values()) if not session.is_gone]
        owned |= {id for session in live for id in session.state.sandbox_ids}
        return owned | {check.sandbox_id for check in list(self._checks.values()) if not check.report}

    def _on_disk_alarm(self) -> None:
        for session in list(self._sessions.values()):
            session.request_disk_check()
        self._sync_wanted.set()

    def _no_session_is_ending(self) -> bool:
        return not any(session.is_ending for session in list(self._sessions.values()))
