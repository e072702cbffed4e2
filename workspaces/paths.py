"""Where Podbay's own files are."""

import os
from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parent


def bundled(folder: Literal["docs", "images", "notebooks"]) -> Path:
    """A folder that a wheel carries inside this package, and a checkout has beside it."""
    packaged = _PACKAGE / "bundled" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    """Downloads and built environments, shared by all data folders."""
    return _folder("PODBAY_CACHE_DIR", "XDG_CACHE_HOME", ".cache", Path("/var/cache/podbay"))


def data_dir() -> Path:
    return _folder("PODBAY_DATA_DIR", "XDG_DATA_HOME", ".local/share", Path("/var/lib/podbay"))


def _folder(setting: str, xdg_variable: str, under_home: str, for_root: Path) -> Path:
    if chosen := os.environ.get(setting):
        return Path(chosen).expanduser().resolve()
    if os.geteuid() == 0:
        return for_root  # sandboxes drop to a uid that cannot enter root's home
    return Path(os.environ.get(xdg_variable) or Path.home() / under_home) / "podbay"
