"""Kills an agent at an exact point. `obey` runs in the agent, and `arm` in the test."""

import os
import pkgutil
import signal
from pathlib import Path

from tests.agent.control_plane import eventually


def arm(host, when, point):
    """`when` is "before" or "after" the next call of `point`, which is module:name or module:Class.name."""
    (order := host.folder / "crash-point").write_text(f"{when} {point}")
    host.agent.send_signal(signal.SIGUSR1)
    eventually(lambda: not order.exists(), "the agent to take its crash point")


def obey():
    signal.signal(signal.SIGUSR1, take_order)


def take_order(*_):
    order = Path(os.environ["PODBAY_HOST_DIR"], "crash-point")
    when, point = order.read_text().split()
    owner_name, _, name = point.rpartition("." if "." in point.partition(":")[2] else ":")
    owner = pkgutil.resolve_name(f"workspaces.agent.{owner_name}")
    original = getattr(owner, name)

    def fatal(*args, **kwargs):
        if when == "after":
            original(*args, **kwargs)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, fatal)
    order.unlink()
