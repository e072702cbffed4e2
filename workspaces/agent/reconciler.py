"""The reconcile loop: report what is, hear what should be, and close the difference."""

import logging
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
from workspaces.agent.host import Machine
from workspaces.agent.housekeeping import Upkeep
from workspaces.agent.network.control_plane import Link
from workspaces.agent.network.wake_listener import Waker
from workspaces.agent.runtimes.base import Identity, Runtime
from workspaces.agent.sessions import source_checks
from workspaces.agent.sessions.session import Session
from workspaces.agent.sessions.warm_pool import WarmPool
from workspaces.agent.volumes.storage_tasks import do_chore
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


class Agent:
    """Only the loop's thread changes the tables here. It never waits for a runtime, a build or a disk."""

    def __init__(self, config: HostConfig, runtime: Runtime) -> None:
        self._woken = threading.Event()
        self._machine = Machine.of(config, runtime, self._woken.set)
        self._link = Link(config)
        self._waker = Waker(self._woken.set)
        self._upkeep = Upkeep(self._machine, self._owned_sandboxes)
        self._pool = WarmPool(self._machine, lambda: self._upkeep.ready)
        self._sessions = {
            each.order.id: Session(self._machine, self._pool, each) for each in self._machine.folder.records()
        }
        self._adopted = set(self._sessions)
        self._held_back: list[SessionOrder] = []
        self._checks: dict[UUID, source_checks.Check] = {}
        self._check_turns = threading.Semaphore(source_checks.AT_ONCE)
        self._chores: dict[UUID, Future[StorageTaskReport]] = {}
        self._complaint = ""

    def run(self) -> NoReturn:
        for session in self._sessions.values():
            session.begin()
        self._upkeep.begin()
        self._pool.begin()
        self._machine.disks.begin(self._raise_disk_alarm, self._nothing_is_ending)
        while True:
            self._woken.clear()
            self._woken.wait(self._reconcile())

    def _raise_disk_alarm(self) -> None:
        for session in list(self._sessions.values()):
            session.look_at_disks()
        self._woken.set()

    def _nothing_is_ending(self) -> bool:
        return not any(session.is_ending for session in list(self._sessions.values()))

    def _reconcile(self) -> float:
        """Returns how long the next pass can wait."""
        try:
            report = self._report()
            orders = self._link.sync(report)
            self._identify(orders)
            self._follow_sessions(orders, report)
            self._follow_checks(orders)
            self._follow_chores(orders)
        except (HostError, OSError) as error:
            if str(error) != self._complaint:
                logger.warning("%s Sessions and their deadlines carry on.", error)
            self._complaint = str(error)
            return RETRY_SECONDS
        if self._complaint:
            logger.info("The control plane answers")
        self._complaint = ""
        heartbeat.beat()
        return orders.sync_seconds

    def _report(self) -> Report:
        machine = self._machine
        # Before the facts, so that a session's faulty IPUs are among them.
        sessions = [session.state.report() for session in self._sessions.values()]
        sessions += [
            SessionReport(id=order.id, phase=Phase.PREPARING if order.wanted == "start" else Phase.UNKNOWN)
            for order in self._held_back
        ]
        isolation, fenced = machine.runtime.isolation, machine.runtime.fenced
        facts = HostFacts(
            ipus=machine.devices.driver.ipus,
            simulated=machine.devices.driver.simulated,
            cores=machine.config.cores,
            memory_bytes=machine.config.memory_bytes,
            usable_cores=machine.runtime.capacity.cores,
            usable_memory_bytes=machine.runtime.capacity.memory_bytes,
            storage_pool=machine.storage.name,
            isolation="docker-unfenced" if isolation == "docker" and not fenced else isolation,
            ready=self._upkeep.ready,
            disk_full=machine.disks.is_low,
            faulty_ipus=sorted(machine.devices.faulty),
            warm_sandboxes=self._pool.ids(only_warm=True),
            notices=self._upkeep.notices(),
        )
        return Report(
            sent_at=datetime.now(UTC),
            facts=facts,
            sessions=sessions,
            checks=[check.report for check in self._checks.values() if check.report],
            chores=[chore.result() for chore in self._chores.values() if chore.done()],
            # An earlier agent's sessions may run on builds that nothing else names.
            wants_pinned_images=self._upkeep.pruning_is_due and not self._adopted & self._sessions.keys(),
        )

    def _identify(self, orders: Orders) -> None:
        identity = Identity(installation=orders.installation, host=orders.host)
        is_new = identity != self._machine.identity
        if is_new:
            self._machine.folder.save_identity(identity)
            self._machine.identity = identity
        self._waker.listen(orders.broker_url, orders.host)
        self._upkeep.after_sync(orders.broker_url, new_identity=is_new)
        if orders.pinned_images is not None:
            self._upkeep.prune(orders.pinned_images)

    def _follow_sessions(self, orders: Orders, sent: Report) -> None:
        named = {order.id: order for order in orders.sessions}
        for told in sent.sessions:
            if (session := self._sessions.get(told.id)) is None:
                continue
            if told.log:
                session.state.log.delivered(told.log)
            order = named.get(told.id)
            placed_here_again = told.place_again and order is not None and order.wanted == "start"
            if told.phase is Phase.GONE and (order is None or placed_here_again):
                self._machine.folder.forget(told.id)
                del self._sessions[told.id]
            elif order is None:
                session.dismiss()
            else:
                session.obey(order)
        self._held_back = []
        for order in orders.sessions:
            if order.id not in self._sessions:
                self._take_on(order)

    def _take_on(self, order: SessionOrder) -> None:
        # An orphan, or a session on its way out, may still hold these IPUs or these files.
        if not self._upkeep.swept or (order.wanted == "start" and order.spec and self._clashes(order.spec)):
            self._held_back.append(order)
            return
        self._sessions[order.id] = session = Session.ordered(self._machine, self._pool, order)
        session.begin()
        if session.gone:
            self._woken.set()

    def _follow_checks(self, orders: Orders) -> None:
        named = {order.session_id: order for order in orders.checks}
        for session_id in self._checks.keys() - named.keys():
            self._checks[session_id].cancelled.set()
            if self._checks[session_id].report:
                del self._checks[session_id]
        for session_id in named.keys() - self._checks.keys():
            self._checks[session_id] = check = source_checks.Check(
                self._machine, named[session_id], self._check_turns
            )
            check.begin()

    def _follow_chores(self, orders: Orders) -> None:
        named = {order.id: order for order in orders.chores}
        self._chores = {id: chore for id, chore in self._chores.items() if id in named or not chore.done()}
        in_use = {spec.workspace_id for spec in self._live_specs()}
        for id, order in named.items():
            may_begin = order.kind == "pack" or order.workspace_id not in in_use
            if id not in self._chores and may_begin and self._upkeep.swept:
                work = partial(do_chore, order, self._machine, self._link)
                self._chores[id] = in_background(work, self._woken.set)

    def _live_specs(self) -> list[SessionSpec]:
        return [session.spec for session in self._sessions.values() if session.spec and not session.gone]

    def _clashes(self, spec: SessionSpec) -> bool:
        def ipus(each: SessionSpec) -> set[int]:
            return set(range(each.partition.first, each.partition.first + each.partition.count))

        return any(
            live.workspace_id == spec.workspace_id or ipus(live) & ipus(spec) for live in self._live_specs()
        )

    def _owned_sandboxes(self) -> set[str]:
        owned = set(self._pool.ids())  # first, since sandboxes pass from the pool to sessions
        owned |= {session.sandbox for session in list(self._sessions.values()) if not session.gone}
        return owned | {check.sandbox for check in list(self._checks.values()) if not check.report}
