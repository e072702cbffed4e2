"""Keeps a journal of what pip is changing, so that an install that is cut off can be finished.

Set-up copies this file into each workspace's environment, where a .pth file starts it in pip's process. So it
runs on the image's Python, and imports nothing of the toolkit. Run as a program, it finishes what is pending.

pip has no public API for this. A pip that lacks the parts that are wrapped here runs without a journal.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import site
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

FOLDER = "podbay-pip-journal"
# A variable, so that a pip inside a pip joins the journal, and does not wait for its lock.
OPEN_JOURNAL = "PODBAY_PIP_JOURNAL"
INSTALL, UNINSTALL = "pip._internal.commands.install", "pip._internal.commands.uninstall"

Function = Callable[..., Any]


class Journal:
    """The wheels that are still to be installed, and the paths of the package that is being changed."""

    def __init__(self, site_packages: str | Path) -> None:
        self.site_packages = Path(site_packages).resolve()
        self.folder = self.site_packages.parent / FOLDER
        self._paths = self.folder / "paths.json"

    @classmethod
    def of(cls, *, user: bool) -> Journal:
        """Give the journal of the user's own packages, or else of the workspace's environment."""
        return cls(site.getusersitepackages() if user else Path(__file__).parent)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other pip out while the block runs. The image's Python has no `filelock`."""
        self.site_packages.mkdir(parents=True, exist_ok=True)
        with self.folder.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.environ[OPEN_JOURNAL] = str(self.site_packages)
            try:
                yield
            finally:
                del os.environ[OPEN_JOURNAL]

    @contextmanager
    def begun(self, wheels: Iterable[str]) -> Iterator[None]:
        """Keep the journal for a change. It outlasts the block only if that is killed or interrupted."""
        if OPEN_JOURNAL in os.environ:
            yield
            return
        with self.locked():
            self.finish()
            try:
                self._create(wheels)
                yield
            except Exception:  # the package that failed has been rolled back
                _remove(self.folder)
                raise
            _remove(self.folder)

    def _create(self, wheels: Iterable[str]) -> None:
        self.folder.mkdir()
        for wheel in wheels:  # pip's own copies are in /tmp, which ends with the session
            shutil.copyfile(wheel, self.folder / "draft")
            (self.folder / "draft").rename(self.folder / Path(wheel).name)
        self.note([])

    def note(self, paths: Iterable[str | Path]) -> None:
        """Add paths that are about to be removed or written. They are relative, as a workspace may move."""
        self._write([*self._noted(), *(os.path.relpath(path, self.site_packages) for path in paths)])

    def note_installed(self, wheel: str | None) -> None:
        """Note that a package is whole, so that its paths and its wheel are no longer pending."""
        self._write([])
        if wheel:
            _remove(self.folder / Path(wheel).name)

    def _noted(self) -> list[str]:
        with suppress(FileNotFoundError, ValueError):  # a power cut may leave it empty
            return json.loads(self._paths.read_bytes())
        return []

    def _write(self, paths: list[str]) -> None:
        (self.folder / "draft").write_text(json.dumps(paths))
        (self.folder / "draft").replace(self._paths)

    def finish(self) -> bool:
        """Complete a change that was cut off, and say whether all is well. The caller holds the lock."""
        succeeded = True
        if self._paths.exists():  # or else pip had changed nothing yet
            self._clear_away()
            if wanted := self._pending():
                _say(f"Finishing an install that was cut off: {' '.join(wanted)}")
                succeeded = self._install(wanted)
            if not succeeded:
                self._clear_away()
                _say(f"These could not be installed: {' '.join(self._pending())}")
        _remove(self.folder)
        return succeeded

    def _pending(self) -> list[str]:
        return sorted("==".join(wheel.name.split("-")[:2]) for wheel in self.folder.glob("*.whl"))

    def _clear_away(self) -> None:
        """Remove the half-changed package, and the old files that pip sets aside under names with a ~."""
        paths = [Path(os.path.normpath(self.site_packages / path)) for path in self._noted()]
        for path in [*paths, *self.site_packages.glob("~*")]:
            _remove(path)
            for folder in path.parents:  # an empty one could be imported
                if self.site_packages not in folder.parents:
                    break
                with suppress(OSError):
                    folder.rmdir()
        with suppress(OSError):  # the disk may be full, and removing twice does no harm
            self._write([])

    def _install(self, wanted: list[str]) -> bool:
        is_users = self.site_packages != Journal.of(user=False).site_packages
        pip = [sys.executable, *([] if is_users else ["-I"]), "-m", "pip", "--isolated", "install"]
        options = ["--no-index", "--find-links=.", "--no-deps", "--force-reinstall", "--no-cache-dir"]
        options += ["--disable-pip-version-check", *(["--user"] if is_users else [])]
        variables = {**os.environ, "IPUSIM_PIP_GUARD": "off"}  # it has had its say on these wheels
        command = [*pip, *options, *wanted]
        return not subprocess.call(command, cwd=self.folder, env=variables, stdout=sys.stderr)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


def _wheel_of(requirement: Any) -> str | None:
    path = requirement.local_file_path
    return path if path and path.endswith(".whl") else None


def _new_paths(wheel: str, site_packages: Path) -> set[Path]:
    """Find the topmost files and folders that unpacking a wheel will create."""
    with zipfile.ZipFile(wheel) as archive:
        members = [Path(name) for name in archive.namelist()]
    new = set()
    for member in members:
        if not member.is_absolute() and ".." not in member.parts:
            way = (site_packages / part for part in [*reversed(member.parents), member])
            new.add(next((path for path in way if not os.path.lexists(path)), None))
    return {path for path in new if path}


@contextmanager
def _undone_on_failure(undo: Callable[[], None]) -> Iterator[None]:
    """Call `undo` if the block fails.

    Ctrl-C becomes an error, since pip puts the old version back only after an error.
    """
    from pip._internal.exceptions import InstallationError

    try:
        yield
    except BaseException as error:
        undo()
        if isinstance(error, KeyboardInterrupt):
            raise InstallationError("Operation cancelled by user") from None
        raise


def _journal_batch(install_all: Function) -> Function:
    def wrapper(requirements: list[Any], *args: Any, **options: Any) -> Any:
        if any(options.get(elsewhere) for elsewhere in ("root", "home", "prefix")):
            return install_all(requirements, *args, **options)
        journal = Journal.of(user=bool(options.get("use_user_site")))
        for requirement in requirements:
            requirement.install = _journal_install(requirement.install, _wheel_of(requirement), journal)
        with journal.begun(filter(None, map(_wheel_of, requirements))):
            return install_all(requirements, *args, **options)

    return wrapper


def _journal_install(install: Function, wheel: str | None, journal: Journal) -> Function:
    def wrapper(*args: Any, **options: Any) -> None:
        new = _new_paths(wheel, journal.site_packages) if wheel else set()

        def undo() -> None:
            for path in new:
                _remove(path)

        with _undone_on_failure(undo):
            journal.note(new)
            install(*args, **options)
            journal.note_installed(wheel)

    return wrapper


def _journal_removal(remove: Function, *, for_good: bool) -> Function:
    """Journal a removal. `for_good` deletes the old files at once; an upgrade may need them back."""

    def wrapper(old: Any, auto_confirm: bool = False, verbose: bool = False) -> None:
        if not getattr(old, "_paths", None):
            remove(old, auto_confirm, verbose)
        elif auto_confirm or old._allowed_to_proceed(verbose):
            if OPEN_JOURNAL not in os.environ and not _has_room(Journal.of(user=False)):
                remove(old, True, verbose)  # to uninstall is how a full disk is freed
                return
            journal = Journal(os.environ.get(OPEN_JOURNAL) or Path(__file__).parent)
            with journal.begun([]):
                with _undone_on_failure(old.rollback):
                    journal.note(old._paths)
                    remove(old, True, verbose)
                if for_good:  # pip would delete them only after the journal has closed
                    old.commit()

    return wrapper


def _has_room(journal: Journal) -> bool:
    return shutil.disk_usage(journal.site_packages).free > 2**24


def _wrap(command: Any) -> None:
    with suppress(KeyError, AttributeError):
        removal = sys.modules["pip._internal.req.req_uninstall"].UninstallPathSet
        removal.remove = _journal_removal(removal.remove, for_good=command.__name__ == UNINSTALL)
        command.install_given_reqs = _journal_batch(command.install_given_reqs)


class _CommandFinder:
    """Waits for pip's command to be imported. Other programs have an `install` too, and must not get pip."""

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name not in (INSTALL, UNINSTALL) or not (spec := PathFinder.find_spec(name, path)):
            return None
        sys.meta_path.remove(self)
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_wrap(module: Any) -> None:
            execute(module)
            _wrap(module)

        loader.exec_module = execute_and_wrap
        return spec


def finish_all() -> bool:
    """Finish what is pending in both journals, and say whether all is well."""
    succeeded = True
    for journal in (Journal.of(user=False), Journal.of(user=True)):
        if journal.folder.exists():
            with journal.locked():
                succeeded &= journal.finish()
    return succeeded


def start() -> None:
    """Finish what is pending, and watch for pip's commands.

    It is called before pip is imported, as pip itself may be the package that is half installed.
    """
    if not any(isinstance(finder, _CommandFinder) for finder in sys.meta_path):  # Python reads a .pth twice
        sys.meta_path.insert(0, _CommandFinder())
        if OPEN_JOURNAL not in os.environ:
            finish_all()


if __name__ == "__main__":
    sys.exit(not finish_all())
