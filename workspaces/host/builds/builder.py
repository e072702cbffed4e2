"""Builds for a running agent: one at a time per image, shared by all who wait for it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from workspaces.host.background import in_background
from workspaces.host.builds.environments import toolkit_folder
from workspaces.host.runtimes.base import Image, Runtime


@dataclass(frozen=True)
class Built:
    toolkit: Path
    image: Image


class Build:
    def __init__(self, runtime: Runtime, name: str, when_done: Callable[[], None]) -> None:
        self.lines: list[str] = []
        log = self.lines.append
        self.future = in_background(
            lambda: Built(toolkit_folder(log), runtime.build_image(name, log)), when_done
        )


class Builder:
    def __init__(self, runtime: Runtime, when_done: Callable[[], None]) -> None:
        self._runtime = runtime
        self._when_done = when_done
        self._builds: dict[str, Build] = {}
        self._lock = threading.Lock()

    def build(self, name: str) -> Build:
        """The build under way or done, or a new one if the last failed or its result was deleted."""
        last = self._builds.get(name)
        if last and (not last.future.done() or self._still_there(last)):
            return last
        with self._lock:
            if self._builds.get(name) is last:
                self._builds[name] = Build(self._runtime, name, self._when_done)
            return self._builds[name]

    def _still_there(self, build: Build) -> bool:
        if build.future.exception():
            return False
        built = build.future.result()
        return built.toolkit.is_dir() and self._runtime.has_image(built.image)
