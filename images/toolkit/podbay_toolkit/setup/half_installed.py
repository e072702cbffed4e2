"""Finds the packages whose installation was cut off, and has them installed again."""

import csv
import shutil
import time
from contextlib import suppress
from pathlib import Path

from podbay_toolkit import control, pip_journal
from podbay_toolkit.drafts import ensure_content
from podbay_toolkit.setup.environment import site_packages
from podbay_toolkit.setup.packages import forget_receipts
from podbay_toolkit.setup.steps import INSTALL_SECONDS, Progress

MODULE = "_podbay_pip_journal"
# Every Python of the workspace runs this line, so it imports nothing unless the command may be pip's.
PTH_LINE = (
    "import sys; sys.version_info >= (3, 8) and {'install', 'uninstall'} & {*sys.argv} "
    f"and __import__('{MODULE}').start()\n"
)


def keep_pip_journal(venv: Path) -> None:
    """Put the journal into the environment, for the recipe's installs and the user's own."""
    files = {f"{MODULE}.py": Path(pip_journal.__file__).read_bytes(), f"{MODULE}.pth": PTH_LINE.encode()}
    for name, content in files.items():
        ensure_content(site_packages(venv) / name, content)


def finish_pip_journal(venv: Path, progress: Progress) -> None:
    """Finish an install that was cut off, if the journal has one."""
    library = site_packages(venv).parent
    folders = (library, control.path("home") / ".local/lib" / library.name)
    if any((folder / pip_journal.FOLDER).exists() for folder in folders):
        forget_receipts(venv)  # first, in case this is cut off too
        command: list[str | Path] = [venv / "bin/python", "-I", "-m", MODULE]
        if not (outcome := progress.run(command, until=time.monotonic() + INSTALL_SECONDS)).ok:
            progress.warn(
                f"An install was cut off, and could not be finished. {outcome.last_line()}. "
                "See the log, then install them again."
            )


def remove_incomplete(venv: Path, progress: Progress) -> list[str]:
    """Remove what an installer that keeps no journal, such as uv, left half done. Returns their names.

    pip would take such a package as installed. Installers write the file INSTALLER after the package's own.
    """
    folder, names = site_packages(venv), []
    for info in folder.glob("*.dist-info"):
        if (info / "INSTALLER").exists():
            continue
        files = _recorded_files(info)
        if files and all(file.is_file() and file.stat().st_size == size for file, size in files.items()):
            continue
        names.append(name := info.name.partition("-")[0])
        progress.log(f"Removing {name}, which was half installed")
        forget_receipts(venv)
        for file in files:
            file.unlink(missing_ok=True)
        shutil.rmtree(info)
    return names


def warn_if_still_missing(names: list[str], venv: Path, progress: Progress) -> None:
    """Warn of each removed package that the recipe did not bring back.

    Where it came from is not known, and an index may have another package of that name.
    """
    for name in names:
        if not any(site_packages(venv).glob(f"{name}-*.dist-info")):
            progress.warn(f"{name} was half installed, so it was removed. Install it again.")


def _recorded_files(info: Path) -> dict[Path, int]:
    """Give the size of each file that a wheel puts into site-packages."""
    with suppress(OSError, ValueError, csv.Error), (info / "RECORD").open(newline="") as record:
        return {
            info.parent / name: int(size)
            for name, _, size in filter(None, csv.reader(record))
            if size and not name.startswith(("/", "..")) and not name.partition("/")[0].endswith(".data")
        }
    return {}
