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
from workspaces.agent.host import Host
from workspaces.agent.images.build_queue import BuildResult
from workspaces.agent.runtimes.base import Sandbox
from workspaces.agent.sessions import sandboxes
from workspaces.agent.volumes import public_folders
from workspaces.agent.volumes.public_folders import PublicFolders
from workspaces.protocol import MAX_WARM_SANDBOXES, Home

logger = logging.getLogger(__name__)

LEASE_SECONDS = 300  # with no agent to renew this, an unused sandbox ends itself
RENEW_SECONDS = 15
BOOT_SECONDS = 120
RETRY_SECONDS = 30
# Refilling waits for a start this long at most, and then for its first page and cell.
MAX_PAUSE_SECONDS = 15
QUIET_SECONDS = 3
KEEP_SPARE_SECONDS = 60  # when fewer are wanted, it may be because sessions are about to take them


@dataclass
class WarmSandbox:
    """A sandbox that waits for a session."""

    sandbox: Sandbox
    token: str
    build: BuildResult
    is_claimable: bool = False  # its first process runs
    has_jupyter: bool = False


class WarmPool:
    """Fills itself from a thread of its own. A sandbox that it drops is left to the sweep for orphans."""

    def __init__(self, host: Host, host_is_ready: Callable[[], bool]) -> None:
        self._host = host
        self._host_is_ready = host_is_ready
        self._can_claim = host.runtime.traits.can_claim
        self._size = host.config.host_warm_sandboxes
        self._shrunk_at = 0.0
        self._sandboxes: dict[str, WarmSandbox] = {}
        self._starts_began: list[float] = []
        self._quiet_at = 0.0
        self._claiming_works = False
        self._lock = threading.Lock()

    def start(self) -> None:
        """Begin to keep the pool full."""
        threading.Thread(target=self._keep_full, daemon=True).start()

    def expect(self, starts: int) -> None:
        """Keep enough for these starts, if that is more than usual."""
        size = max(self._host.config.host_warm_sandboxes, min(starts, MAX_WARM_SANDBOXES))
        if size < self._size:
            self._shrunk_at = time.monotonic()
        self._size = size

    def sandbox_ids(self) -> list[str]:
        """List the pool's sandboxes, with those that are still starting."""
        with self._lock:
            return list(self._sandboxes)

    def ready_ids(self) -> list[str]:
        """List those in which Jupyter is up."""
        with self._lock:
            return [id for id, warm in self._sandboxes.items() if warm.has_jupyter]

    def take(self, build: BuildResult, public: PublicFolders, adopt: Callable[[WarmSandbox], None]) -> bool:
        """Hand a sandbox with this build and these folders to `adopt`, and say whether there was one.

        `adopt` runs before the sandbox leaves the pool, so that it is never taken for an orphan.
        """
        with self._lock:
            for id, warm in self._sandboxes.items():
                if warm.is_claimable and self._matches(warm, build, public):
                    adopt(warm)
                    del self._sandboxes[id]
                    return True
        return False

    @property
    def starts_under_way(self) -> int:
        return len(self._starts_began)

    @contextmanager
    def refilling_paused(self) -> Iterator[None]:
        """Keep refilling from competing with a session's start, which runs in the block."""
        began = time.monotonic()
        self._starts_began.append(began)
        try:
            yield
        finally:
            self._quiet_at = time.monotonic() + QUIET_SECONDS
            self._starts_began.remove(began)

    def _keep_full(self) -> None:
        next_renewal = 0.0
        while self._can_claim:
            time.sleep(0.2 if len(self._sandboxes) < self._size else 1)
            wants_more = len(self._sandboxes) < self._size and self._is_quiet() and self._host_is_ready()
            renewal_is_due = self._sandboxes and time.monotonic() >= next_renewal
            if not wants_more and not renewal_is_due:
                continue
            try:
                building = self._host.build_default_image().future
                public = public_folders.find(self._host.config)
                build = building.result() if building.done() else None
                self._renew_or_drop(build, public)
                next_renewal = time.monotonic() + RENEW_SECONDS
                if wants_more and build:
                    self._add(build, public)
            except Exception as error:
                logger.warning("The warm pool could not be filled: %s", error)
                time.sleep(RETRY_SECONDS)

    def _is_quiet(self) -> bool:
        now = time.monotonic()
        return now >= self._quiet_at and all(
            now > began + MAX_PAUSE_SECONDS for began in list(self._starts_began)
        )

    def _matches(self, warm: WarmSandbox, build: BuildResult | None, public: PublicFolders) -> bool:
        sandbox = warm.sandbox
        return warm.build == build and sandbox.public == public and sandbox.identity == self._host.identity

    def _renew_or_drop(self, build: BuildResult | None, public: PublicFolders) -> None:
        ids = self.sandbox_ids()
        spare = ids[self._size :] if time.monotonic() > self._shrunk_at + KEEP_SPARE_SECONDS else []
        for id in ids:
            is_running = id not in spare and self._host.runtime.observe(id).is_running
            with self._lock:
                warm = self._sandboxes.get(id)
                if warm and is_running and self._matches(warm, build, public):
                    self._host.channel.send_deadline(id, time.time() + LEASE_SECONDS)
                else:
                    self._sandboxes.pop(id, None)

    def _add(self, build: BuildResult, public: PublicFolders) -> None:
        id = sandboxes.new_sandbox_id()
        volumes = self._host.runtime.placeholder_volumes(id)
        sandbox = replace(
            sandboxes.bare_sandbox(self._host, id, build), volumes=volumes, public=public, cores=2
        )
        warm = WarmSandbox(sandbox, sandboxes.new_token(), build)
        with self._lock:
            self._sandboxes[id] = warm
        try:
            self._boot(warm)
        finally:
            if not warm.has_jupyter:
                with self._lock:
                    self._sandboxes.pop(id, None)

    def _boot(self, warm: WarmSandbox) -> None:
        host, sandbox = self._host, warm.sandbox
        assert sandbox.volumes
        sandboxes.create_channel(
            host, sandbox, "server", deadline=time.time() + LEASE_SECONDS, token=warm.token
        )
        host.volumes.prepare(sandbox.volumes, Home(), can_mount=True)
        sandboxes.launch(host, sandbox)
        self._wait_for(sandbox.id, lambda: host.channel.read_usage(sandbox.id).memory_bytes is not None)
        if not self._claiming_works:
            try:
                host.runtime.claim(sandbox)  # a trial, with its own empty folders
            except RuntimeUnavailable:
                raise
            except HostError as error:
                logger.warning("%s, so there is no warm pool and every session starts cold.", error)
                self._can_claim = False
                return
        host.runtime.prepare_claim(sandbox)
        self._claiming_works = warm.is_claimable = True
        self._wait_for(sandbox.id, lambda: host.channel.read_server(sandbox.id).port is not None)
        warm.has_jupyter = True
        host.request_sync()

    def _wait_for(self, sandbox_id: str, condition: Callable[[], bool]) -> None:
        """Wait until the condition holds or a session takes the sandbox.

        Raises `HostError` if it has failed.
        """
        limit, next_observation = time.monotonic() + BOOT_SECONDS, time.monotonic() + 1
        while not condition() and sandbox_id in self._sandboxes:
            time.sleep(0.05)
            if time.monotonic() > next_observation:
                observation = self._host.runtime.observe(sandbox_id)
                next_observation = time.monotonic() + 1
                has_failed = not observation.is_running or time.monotonic() > limit
                if has_failed and sandbox_id in self._sandboxes:
                    raise HostError(f"an unused sandbox did not come up. {observation.output[-500:]}")
