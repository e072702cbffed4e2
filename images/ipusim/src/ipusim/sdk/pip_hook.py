"""Starts the pip guard when pip loads its install command, however pip was started.

A .pth file runs install() in every Python of an image, so this module imports next to nothing.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

# pip imports this on its way to running `install`, and the guard does not import it in turn.
TRIGGER = "pip._internal.commands.install"


def off_switch() -> str:
    return os.path.expanduser("~/.config/ipusim/pip-guard-off")


class _Watcher:
    def __init__(self, framework: str | None) -> None:
        self.framework = framework
        self.fired = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == TRIGGER and not self.fired:
            self.fired = True
            from ipusim import settings
            from ipusim.sdk import pip_metadata

            # Also with the guard off, as it only lets pip do as asked.
            pip_metadata.allow_wildcard_bounds()
            if not settings.disabled("IPUSIM_PIP_GUARD") and not os.path.exists(off_switch()):
                from ipusim.sdk import pip_guard

                pip_guard.start(self.framework)
        return None


def install(framework: str | None) -> None:
    if not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher(framework))
