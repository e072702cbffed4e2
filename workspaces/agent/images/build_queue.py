"""Builds and pulls for a running agent: one at a time per image, shared by all who wait for it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from workspaces.agent.background import in_background
from workspaces.agent.images.cache import Log
from workspaces.agent.images.environments import toolkit_folder
from workspaces.agent.runtimes.base import Image, Runtime


@dataclass(frozen=True)
class Built:
    toolkit: Path
    image: Image


class Build:
    def __init__(self, image: Callable[[Path, Log], Image], when_done: Callable[[], None]) -> None:
        self.lines: list[str] = []
        log = self.lines.append
        self.future = in_background(
            lambda: Built(toolkit := toolkit_folder(log), image(toolkit, log)), when_done
        )


class Builder:
    def __init__(self, runtime: Runtime, when_done: Callable[[], None]) -> None:
        self._runtime = runtime
        self._when_done = when_done
        self._builds: dict[str, Build] = {}
        self._lock = threading.Lock()

    def build(self, name: str) -> Build:
        return self._shared(name, lambda _, log: self._runtime.build_image(name, log), lasts=True)

    def pull(self, name: str, version: str) -> Build:
        """With no version the registry is asked each time, since a tag may have moved."""
        return self._shared(
            f"{name} {version}", partial(self._runtime.pull_image, name, version), lasts=bool(version)
        )

    def _shared(self, key: str, image: Callable[[Path, Log], Image], *, lasts: bool) -> Build:
        """The build under way or done, or a new one if the last failed or its result was deleted."""
        last = self._builds.get(key)
        if last and (not last.future.done() or (lasts and self._still_there(last))):
            return last
        with self._lock:
            if self._builds.get(key) is last:
                self._builds[key] = Build(image, self._when_done)
            return self._builds[key]

    def _still_there(self, build: Build) -> bool:
        if build.future.exception():
            return False
        built = build.future.result()
        return built.toolkit.is_dir() and self._runtime.has_image(built.image)
