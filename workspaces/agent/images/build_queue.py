"""Builds and pulls for a running agent: one at a time per image, shared by all who wait for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from workspaces.agent.background import in_background
from workspaces.agent.images.base import Image, ImageStore
from workspaces.agent.images.cache import Log, name_of, version_of


@dataclass(frozen=True)
class BuildResult:
    """All that a sandbox runs on."""

    toolkit: Path
    image: Image

    @property
    def pins(self) -> list[str]:
        """The names that keep the two from being pruned."""
        toolkit = f"{name_of(self.toolkit)}:{version_of(self.toolkit)}"
        return [toolkit, f"{self.image.name}:{self.image.version}"]


@dataclass(frozen=True)
class Build:
    """A build or a pull, under way or done."""

    future: Future[BuildResult]
    log_lines: list[str]


class BuildQueue:
    """Runs an `ImageStore`'s slow calls in the background, and remembers their results."""

    def __init__(self, store: ImageStore, when_done: Callable[[], None]) -> None:
        self._store = store
        self._when_done = when_done
        self._builds: dict[str, Build] = {}
        self._lock = threading.Lock()

    def build(self, name: str) -> Build:
        """Begin to build one of Podbay's own images, unless that is under way or done."""
        return self._join_or_begin(name, partial(self._store.build, name), reuse_result=True)

    def pull(self, name: str, version: str) -> Build:
        """Begin to pull an image.

        With no version the registry is asked each time, as a tag may have moved.
        """
        pull = partial(self._store.pull, name, version)
        return self._join_or_begin(f"{name} {version}", pull, reuse_result=bool(version))

    def _join_or_begin(self, key: str, get_image: Callable[[Log], Image], *, reuse_result: bool) -> Build:
        last = self._builds.get(key)
        if last and (not last.future.done() or (reuse_result and self._is_still_usable(last))):
            return last
        with self._lock:
            if self._builds.get(key) is last:  # otherwise another thread has just begun one
                self._builds[key] = self._begin(get_image)
            return self._builds[key]

    def _begin(self, get_image: Callable[[Log], Image]) -> Build:
        lines: list[str] = []

        def build() -> BuildResult:
            return BuildResult(self._store.toolkit(lines.append), get_image(lines.append))

        return Build(in_background(build, self._when_done), lines)

    def _is_still_usable(self, build: Build) -> bool:
        if build.future.exception():
            return False
        result = build.future.result()
        return result.toolkit.is_dir() and self._store.contains(result.image)
