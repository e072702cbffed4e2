"""The host's housekeeping, apart from the reconcile loop: builds, orphans, network rules and faulty IPUs."""

import logging
import os
import threading
import time
from collections.abc import Callable
from functools import partial

from workspaces.agent.background import in_background
from workspaces.agent.errors import HostError, RuntimeUnavailable, SetupError, printable
from workspaces.agent.host import Machine
from workspaces.agent.images import pruning
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.base import Identity
from workspaces.filesystem import remove_tree
from workspaces.paths import cache_dir

logger = logging.getLogger(__name__)

ORPHAN_STOP_SECONDS = 5
SWEEP_SECONDS = 1  # at most this often, however often the loop runs
PROBE_SECONDS = 5
REFRESH_SECONDS = 300
RETRY_SECONDS = 15
PRUNE_SECONDS = 3600


class Upkeep:
    def __init__(self, machine: Machine, owned: Callable[[], set[str]]) -> None:
        self._machine = machine
        self._prepared = False  # the default image is built, and sandboxes can be fenced in
        self._runtime_answers = False
        self._swept_for: Identity | None = None
        self._owned = owned
        self._protected_urls = [machine.config.url]
        self._notices: dict[str, list[str]] = {}
        self._tell("credentials", operator_settings.withheld_notices(machine.config.sandbox_credentials))
        self._sweep_wanted = threading.Event()
        self._refresh_wanted = threading.Event()
        self._next_pruning = 0.0

    @property
    def swept(self) -> bool:
        """Whatever an earlier agent left with no record has been removed."""
        return self._swept_for is not None and self._swept_for == self._machine.identity

    @property
    def ready(self) -> bool:
        return self._prepared and self.swept and self._runtime_answers

    @property
    def pruning_is_due(self) -> bool:
        return self._prepared and time.monotonic() >= self._next_pruning

    def begin(self) -> None:
        for job in (self._keep_ready, self._keep_swept, self._keep_probing):
            threading.Thread(target=job, daemon=True).start()

    def notices(self) -> list[str]:
        notices = [notice for group in list(self._notices.values()) for notice in group]
        notices += self._machine.disks.notices()
        if faulty := sorted(self._machine.devices.faulty):
            names = ", ".join(map(str, faulty))
            notices.append(f"IPU {names} failed its probe, and is withdrawn until it passes again.")
        return notices[:20]

    def after_sync(self, broker_url: str | None, *, new_identity: bool) -> None:
        protected = [self._machine.config.url, *([broker_url] if broker_url else [])]
        if new_identity or protected != self._protected_urls:
            self._protected_urls = protected
            self._refresh_wanted.set()
        self._sweep_wanted.set()

    def prune(self, pinned_images: list[str]) -> None:
        """Begin to remove the old builds that no workspace needs."""
        self._next_pruning = time.monotonic() + PRUNE_SECONDS
        in_background(partial(self._prune, pinned_images))

    def _prune(self, pinned_images: list[str]) -> None:
        machine = self._machine
        if not os.access(cache_dir(), os.W_OK):
            return
        try:
            built = machine.builder.build(machine.config.default_image).future.result()
            in_use = [
                ":".join(built.toolkit.name.rsplit("-", 1)),
                f"{built.image.name}:{built.image.version}",
            ]
            pinned = pruning.share_pins(machine.config.host_dir, [*pinned_images, *in_use])
            pruning.prune_folders(pinned)
            machine.runtime.prune_images(pinned)
        except (HostError, OSError, ValueError) as error:
            logger.warning("Old builds could not be removed: %s", error)

    def _keep_ready(self) -> None:
        machine = self._machine
        while True:
            self._refresh_wanted.clear()
            pause = REFRESH_SECONDS
            try:
                machine.builder.build(machine.config.default_image).future.result()
                if machine.identity:
                    self._tell("runtime", machine.runtime.maintain(machine.identity, self._protected_urls))
                    self._prepared = True
            except Exception as error:
                self._complain("runtime", error)
                pause = RETRY_SECONDS
            machine.news()
            self._refresh_wanted.wait(pause)

    def _keep_swept(self) -> None:
        while self._sweep_wanted.wait():
            self._sweep_wanted.clear()
            try:
                self._sweep()
                self._tell("sweep", [])
            except Exception as error:
                self._complain("sweep", error)
            time.sleep(SWEEP_SECONDS)

    def _sweep(self) -> None:
        machine, identity = self._machine, self._machine.identity
        assert identity
        folders = {folder.name for folder in machine.folder.sandboxes.iterdir()}
        try:
            present = machine.runtime.sandboxes(identity)
        except RuntimeUnavailable:
            self._runtime_answers = False
            raise
        self._runtime_answers = True
        # Asked last: a sandbox has its owner before it has anything else.
        orphans = (present | folders) - self._owned()
        stops = [in_background(partial(machine.runtime.stop, each, ORPHAN_STOP_SECONDS)) for each in orphans]
        for stop in stops:
            stop.result()
        if self._swept_for != identity:
            self._swept_for = identity
            machine.news()
        for sandbox in orphans & folders:
            remove_tree(machine.folder.sandboxes / sandbox)

    def _keep_probing(self) -> None:
        devices = self._machine.devices
        while True:
            time.sleep(PROBE_SECONDS)
            devices.check(sorted(devices.faulty))

    def _complain(self, subject: str, error: Exception) -> None:
        if not isinstance(error, HostError | SetupError | OSError):
            logger.error("Housekeeping failed", exc_info=error)
        self._tell(subject, [printable(error)])

    def _tell(self, subject: str, notices: list[str]) -> None:
        for notice in set(notices) - set(self._notices.get(subject, [])):
            logger.warning(notice)
        self._notices[subject] = notices
