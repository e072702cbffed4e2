"""Profiles: what a front end counts in a compiled model, and where its report is written."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from ipusim import settings
from ipusim.profiles.counts import Profile
from ipusim.profiles.report import render
from ipusim.text import say, warn

SWITCHES = ("autoReport.all", "autoReport.outputGraphProfile", "autoReport.outputExecutionProfile")


def _folder(chosen: str | None) -> str | None:
    options = settings.engine_options()
    if chosen is None and any(str(options.get(switch)).lower() == "true" for switch in SWITCHES):
        return str(options.get("autoReport.directory") or ".")
    return chosen


def write_if_asked(name: str, count: Callable[[], Profile], folder: str | None = None) -> None:
    """Write FOLDER/NAME/profile.html, if there is a `folder` or POPLAR_ENGINE_OPTIONS asks for one."""
    folder = _folder(folder)
    if folder is None:
        return
    safe_name = re.sub(r"[^\w-]+", "_", name)[:60]
    path = Path(folder).expanduser() / safe_name / "profile.html"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render(count()), encoding="utf-8", errors="replace")
    except OSError as error:
        warn(f"The profile could not be written to {path}: {error.strerror}. Choose another directory.")
    else:
        say(f"Profile: {path}")
