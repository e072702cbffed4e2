"""The folders beside the workspace's own that the file browser shows: @home, @storage and @datasets."""

import os
from pathlib import Path

from tornado.web import HTTPError

from podbay_toolkit import control


def places() -> dict[str, Path]:
    """List those that this sandbox has. A file of the workspace with such a name is shown instead."""
    paths, top = control.sandbox()["paths"], control.path("notebooks")
    return {
        f"@{name}": Path(paths[name])
        for name in ("home", "storage", "datasets")
        if paths[name] and not os.path.lexists(top / f"@{name}")
    }


def locate(path: str) -> str:
    """Turn a path of Jupyter's into one of the sandbox."""
    first, _, rest = (path := path.strip("/")).partition("/")
    place = places().get(first) if first.startswith("@") else None
    top, below = (place, rest) if place else (control.path("notebooks"), path)
    found = os.path.normpath(f"{top}/{below}")
    if "\0" in found or not Path(found).is_relative_to(top):
        raise HTTPError(404, "%s is outside the workspace's folders", path)
    return found
