"""The Lab extensions that a workspace has installed.

The server runs none of the workspace's code, so that no package can break it. An extension that needs a part
in the server is therefore left out, or it would ask for that part for ever.
"""

from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import distributions
from pathlib import Path

from podbay_toolkit import control

FOLDER = "share/jupyter/labextensions"
SERVER_SETTINGS = "etc/jupyter/jupyter_server_config.d/"


def workspace_prefixes() -> list[Path]:
    """Name the folders into which pip and conda install."""
    return [control.path("venv"), control.path("venv") / "conda"]


def usable() -> list[str]:
    """List the workspace's extensions that a page loads."""
    return [name for name in _installed() if name not in left_out()]


def left_out() -> dict[str, str]:
    """Give the package of each extension that has a server part."""
    return _with_server_parts(_installed())


def warnings() -> list[str]:
    return [
        f"The Lab extension in {package} is left out: it has a part that must run inside Jupyter's server, "
        "which runs none of the workspace's packages. Its Python modules work as usual."
        for package in dict.fromkeys(left_out().values())
    ]


def _installed() -> tuple[str, ...]:
    """List the extensions that the toolkit has no version of."""
    names = {name for prefix in workspace_prefixes() for name in _names_in(prefix / FOLDER)}
    return tuple(sorted(name for name in names if not (control.path("toolkit") / FOLDER / name).is_dir()))


def _names_in(folder: Path) -> Iterator[str]:
    for pattern in ("*/package.json", "@*/*/package.json"):
        yield from (str(manifest.parent.relative_to(folder)) for manifest in folder.glob(pattern))


@lru_cache(maxsize=1)  # it is asked every second
def _with_server_parts(names: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    folders = [
        str(each) for prefix in workspace_prefixes() for each in prefix.glob("lib/python3.*/site-packages")
    ]
    for package in distributions(path=folders) if names else ():
        if SERVER_SETTINGS in (record := package.read_text("RECORD") or ""):
            found |= {name: package.name for name in names if f"{FOLDER}/{name}/" in record}
    return found
