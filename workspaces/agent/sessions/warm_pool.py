"""Unused sandboxes of the default image, kept running so that a start finds Jupyter already up.

They are not recorded: to the next agent they are orphans. So one that was ever handed out cannot come back.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.host import Machine, new_sandbox_id, new_token
from workspaces.agent.images.build_queue import Built
from workspaces.agent.runtimes.base import Sandbox, Seen
from workspaces.agent.volumes import public_folders
from workspaces.agent.volumes.folders import ProjectFolder, WorkspaceFolder
from workspaces.agent.volumes.public_folders import PublicFolders

logger = logging.getLogger(__name__)

LEASE_SECONDS = 300  # with no agent to renew this, an unused sandbox ends itself
TEND_SECONDS = 5
BOOT_SECONDS = 120
RETRY_SECONDS = 30
# Refilling waits for a start this long at most, and then for its first page and cell.
YIELD_SECONDS = 15
QUIET_SECONDS = 3


@dataclass
class Blank:
    sandbox: Sandbox
    token: str
    built: Built
    claimable: bool = False  # its first process runs
    warm: bool = False  # and Jupyter is up


class WarmPool:
    def __init__(self, machine: Machine, host_is_ready: Callable[[], bool]) -> None:
        self._machine = machine
        self._host_is_ready = host_is_ready
        self._size = machine.config.host_warm_sandboxes if machine.runtime.can_claim else 0
        self._blanks: dict[str, Blank] = {}
        self._starts: list[float] = []
        self._quiet_at = 0.0
        self._mounting_works = False
        self._lock = threading.Lock()

    def begin(self) -> None:
        threading.Thread(target=self._keep_full, daemon=True).start()

    def ids(self, *, only_warm: bool = False) -> list[str]:
        with self._lock:
            return [id for id, blank in self._blanks.items() if blank.warm or not only_warm]

    def take(self, built: Built, public: PublicFolders, adopt: Callable[[Blank], None]) -> bool:
        """`adopt` runs before the sandbox leaves the pool, so that it is never taken for an orphan."""
        with self._lock:
            for id, blank in self._blanks.items():
                if blank.claimable and self._is_current(blank, built, public):
                    adopt(blank)
                    del self._blanks[id]
                    return True
        return False

    @property
    def starts_under_way(self) -> int:
        return len(self._starts)

    @contextmanager
    def yielding(self) -> Iterator[None]:
        """Around a session's start."""
        self._starts.append(began := time.monotonic())
        try:
            yield
        finally:
            self._quiet_at = time.monotonic() + QUIET_SECONDS
            self._starts.remove(began)

    def _keep_full(self) -> None:
        next_tending = 0.0
        while self._size:
            time.sleep(0.2)
            wants_more = len(self._blanks) < self._size and self._is_quiet() and self._host_is_ready()
            if not wants_more and (not self._blanks or time.monotonic() < next_tending):
                continue
            try:
                build = self._machine.builder.build(self._machine.config.default_image)
                public = public_folders.find(self._machine.config)
                self._tend(build.future.result() if build.future.done() else None, public)
                next_tending = time.monotonic() + TEND_SECONDS
                if wants_more and build.future.done():
                    self._add(build.future.result(), public)
            except Exception as error:
                logger.warning("The warm pool could not be filled: %s", error)
                time.sleep(RETRY_SECONDS)

    def _is_quiet(self) -> bool:
        now = time.monotonic()
        return now >= self._quiet_at and all(now > began + YIELD_SECONDS for began in list(self._starts))

    def _is_current(self, blank: Blank, built: Built | None, public: PublicFolders) -> bool:
        return (blank.built, blank.sandbox.public, blank.sandbox.identity) == (
            built,
            public,
            self._machine.identity,
        )

    def _tend(self, built: Built | None, public: PublicFolders) -> None:
        """What is dropped here, the sweep for orphans removes."""
        for id in self.ids():
            running = self._machine.runtime.observe(id).seen is Seen.RUNNING
            with self._lock:
                if (blank := self._blanks.get(id)) and running and self._is_current(blank, built, public):
                    blank.sandbox.mailbox.set_deadline(time.time() + LEASE_SECONDS)
                else:
                    self._blanks.pop(id, None)

    def _add(self, built: Built, public: PublicFolders) -> None:
        bare = self._machine.bare_sandbox(new_sandbox_id(), built)
        empty = bare.mailbox.root / "blank"
        sandbox = replace(
            bare, workspace=WorkspaceFolder(empty), project=ProjectFolder(empty), public=public, cores=2
        )
        blank = Blank(sandbox, new_token(), built)
        with self._lock:
            self._blanks[bare.id] = blank
        try:
            self._boot(blank)
        finally:
            if not blank.warm:
                with self._lock:
                    self._blanks.pop(bare.id, None)

    def _boot(self, blank: Blank) -> None:
        machine, sandbox = self._machine, blank.sandbox
        machine.furnish(sandbox, token=blank.token, deadline=time.time() + LEASE_SECONDS)
        machine.make_folders(sandbox)
        machine.launch(sandbox)
        self._wait_for(blank, lambda: sandbox.mailbox.usage().memory_bytes is not None)
        if not self._mounting_works:
            try:
                machine.runtime.claim(sandbox)  # a trial, with its own empty folders
            except RuntimeUnavailable:
                raise
            except HostError as error:
                logger.warning("%s, so there is no warm pool and every session starts cold.", error)
                self._size = 0
                return
        self._mounting_works = blank.claimable = True
        self._wait_for(blank, lambda: sandbox.mailbox.server().port is not None)
        blank.warm = True
        machine.news()

    def _wait_for(self, blank: Blank, condition: Callable[[], bool]) -> None:
        limit, next_look = time.monotonic() + BOOT_SECONDS, time.monotonic() + 1
        while not condition() and blank.sandbox.id in self._blanks:
            time.sleep(0.05)
            if time.monotonic() > next_look:
                seen, next_look = self._machine.runtime.observe(blank.sandbox.id), time.monotonic() + 1
                if (seen.seen is not Seen.RUNNING or next_look > limit) and blank.sandbox.id in self._blanks:
                    raise HostError(f"an unused sandbox did not come up. {seen.output[-500:]}")
