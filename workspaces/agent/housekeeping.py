"""The host's own work, apart from the reconcile loop: builds, orphans, network rules and faulty IPUs."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from workspaces.agent.background import in_background
from workspaces.agent.errors import HostError, RuntimeUnavailable, SetupError, printable
from workspaces.agent.host import Host
from workspaces.agent.host_folder import HostIdentity
from workspaces.agent.network import operator_settings

logger = logging.getLogger(__name__)

ORPHAN_STOP_SECONDS = 5
SWEEP_SECONDS = 1  # at most this often, however often the loop runs
PROBE_SECONDS = 5
MAINTAIN_SECONDS = 300
RETRY_SECONDS = 15
PRUNE_SECONDS = 3600
MAX_NOTICES = 20


class Housekeeping:
    """Runs each job in a thread of its own. A sandbox that is not among `owned_sandboxes` is an orphan."""

    def __init__(self, host: Host, owned_sandboxes: Callable[[], set[str]]) -> None:
        self._host = host
        self._owned_sandboxes = owned_sandboxes
        # The default image is built, and the runtime has set up what sandboxes share.
        self._is_prepared = False
        self._runtime_answers = False
        self._swept_for: HostIdentity | None = None
        self._protected_urls = [host.config.url]
        self._notices: dict[str, list[str]] = {}
        self._set_notices("credentials", operator_settings.withheld_notices(host.config.sandbox_credentials))
        self._sweep_wanted = threading.Event()
        self._maintenance_wanted = threading.Event()
        self._next_pruning = 0.0

    @property
    def has_swept(self) -> bool:
        """Whether all that an earlier agent left with no record has been stopped."""
        return self._swept_for is not None and self._swept_for == self._host.identity

    @property
    def host_is_ready(self) -> bool:
        """Whether a session could start now."""
        return self._is_prepared and self.has_swept and self._runtime_answers

    @property
    def pruning_is_due(self) -> bool:
        return self._is_prepared and time.monotonic() >= self._next_pruning

    def start(self) -> None:
        """Start the threads."""
        for job in (self._maintain_forever, self._sweep_forever, self._probe_forever):
            threading.Thread(target=job, daemon=True).start()

    def notices(self) -> list[str]:
        """List what the operator should know about this host."""
        notices = [notice for group in list(self._notices.values()) for notice in group]
        notices += self._host.free_space.notices()
        if faulty := sorted(self._host.device_health.faulty):
            names = ", ".join(map(str, faulty))
            notices.append(f"IPU {names} failed its probe, and is withdrawn until it passes again.")
        return notices[:MAX_NOTICES]

    def after_sync(self, broker_url: str | None, *, new_identity: bool) -> None:
        """Have orphans swept, and the runtime maintained if the orders have changed what it needs."""
        protected = [self._host.config.url, broker_url] if broker_url else [self._host.config.url]
        if new_identity or protected != self._protected_urls:
            self._protected_urls = protected
            self._maintenance_wanted.set()
        self._sweep_wanted.set()

    def start_pruning(self, pinned_images: list[str]) -> None:
        """Begin to remove the old builds that no workspace needs."""
        self._next_pruning = time.monotonic() + PRUNE_SECONDS
        in_background(partial(self._prune, pinned_images))

    def _prune(self, pinned_images: list[str]) -> None:
        try:
            in_use = self._host.build_default_image().future.result()
            self._host.images.prune([*pinned_images, *in_use.pins])
        except (HostError, OSError, ValueError) as error:
            logger.warning("Old builds could not be removed: %s", error)

    def _maintain_forever(self) -> None:
        host = self._host
        while True:
            self._maintenance_wanted.clear()
            pause = MAINTAIN_SECONDS
            try:
                host.build_default_image().future.result()
                if host.identity:
                    self._set_notices("runtime", host.runtime.maintain(host.identity, self._protected_urls))
                    self._is_prepared = True
            except Exception as error:
                self._note_failure("runtime", error)
                pause = RETRY_SECONDS
            host.request_sync()
            self._maintenance_wanted.wait(pause)

    def _sweep_forever(self) -> None:
        while self._sweep_wanted.wait():
            self._sweep_wanted.clear()
            try:
                self._sweep_orphans()
                self._set_notices("sweep", [])
            except Exception as error:
                self._note_failure("sweep", error)
            time.sleep(SWEEP_SECONDS)

    def _sweep_orphans(self) -> None:
        host, identity = self._host, self._host.identity
        assert identity
        with_channel = host.channel.sandbox_ids()
        try:
            in_runtime = host.runtime.sandbox_ids(identity)
        except RuntimeUnavailable:
            self._runtime_answers = False
            raise
        self._runtime_answers = True
        # Asked last: a sandbox has its owner before it has anything else.
        orphans = (in_runtime | with_channel) - self._owned_sandboxes()
        stops = [in_background(partial(host.runtime.stop, each, ORPHAN_STOP_SECONDS)) for each in orphans]
        for stop in stops:
            stop.result()
        if self._swept_for != identity:
            self._swept_for = identity
            host.request_sync()
        for sandbox_id in orphans & with_channel:
            host.channel.remove(sandbox_id)

    def _probe_forever(self) -> None:
        health = self._host.device_health
        while True:
            time.sleep(PROBE_SECONDS)
            health.check(sorted(health.faulty))

    def _note_failure(self, subject: str, error: Exception) -> None:
        if not isinstance(error, HostError | SetupError | OSError):
            logger.error("Housekeeping failed", exc_info=error)
        self._set_notices(subject, [printable(error)])

    def _set_notices(self, subject: str, notices: list[str]) -> None:
        for notice in set(notices) - set(self._notices.get(subject, [])):
            logger.warning(notice)
        self._notices[subject] = notices
