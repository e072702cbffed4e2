"""Keeps what apt and sudo have changed in the sandbox's root, which itself ends with the session.

The store is a tree of the changed files, in the workspace's state. A start puts them back as links, and a
folder that the image lacks takes only one, so that thousands of files cost little.
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from podbay_toolkit.drafts import replace_content

# Programs may be writing to the last three, so those files are copied, and stay where they are.
LINKED, COPIED = ("/usr", "/opt"), ("/etc", "/srv", "/var")
DPKG = "/var/lib/dpkg"
APT_LOCK = f"{DPKG}/lock-frontend"
NOT_KEPT = {
    *("/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/etc/.pwd.lock", "/var/tmp"),
    *("/var/cache/apt", "/var/lib/apt/lists", "/var/log/apt", "/var/log/dpkg.log"),
    *(APT_LOCK, f"{DPKG}/lock", f"{DPKG}/triggers/Lock"),
}
# Most of a package's entries, and no first cell needs them. They are put back once the session is ready.
CAN_WAIT = (DPKG, *(f"/usr/share/{name}" for name in ("doc", "man", "lintian", "bug", "locale")))

SESSION = Path("/run/podbay-system")  # in the sandbox's own root
_STORE_IN_USE, _ALL_RESTORED = SESSION / "store", SESSION / "all-restored"


class Store:
    """One workspace's changes to the system."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = str(folder / "files")
        self._removed = folder / "removed"  # paths, each ending in NUL
        self._image = folder / "image"  # a digest of the packages that the changes were made on

    @classmethod
    def in_use(cls) -> "Store | None":
        """Find the store that this session has restored, if it has."""
        return cls(_STORE_IN_USE.readlink()) if _STORE_IN_USE.is_symlink() else None

    def path_of(self, path: str) -> Path:
        return Path(self._files + path)

    # At a start

    def is_for_another_image(self) -> bool:
        """Say whether the image's own packages have changed. Ask before `restore`."""
        return self._image.exists() and self._image.read_text() != _digest_of_packages()

    def drop_packages(self) -> None:
        """Remove the files of Debian's packages, which would hide a newer image's. Settings and data stay."""
        for listing in self.path_of(f"{DPKG}/info").glob("*.list"):
            for path in listing.read_text(errors="surrogateescape").splitlines():
                if not path.startswith(COPIED):
                    with suppress(OSError):  # a folder
                        self.path_of(path if path.startswith(LINKED) else f"/usr{path}").unlink()
        for path in (DPKG, "/var/lib/apt", "/etc/ld.so.cache"):
            _remove(self.path_of(path))
        self._removed.unlink(missing_ok=True)
        self._image.unlink()

    def restore(self) -> None:
        """Put back all that a first cell may need, and let apt and sudo use this store."""
        SESSION.mkdir(exist_ok=True)
        _STORE_IN_USE.symlink_to(self.folder)
        for path in self._read_removed():
            _remove(Path(path))
        for top in (*LINKED, *COPIED):
            if self.path_of(top).is_dir():
                self._put_back(top, but_not=CAN_WAIT)

    def restore_the_rest(self) -> None:
        """Put back what could wait, unless that was done."""
        with _locked(SESSION / "lock"):
            if not _ALL_RESTORED.exists():
                for path in CAN_WAIT:
                    if self.path_of(path).is_dir():
                        self._put_back(path)
                _ALL_RESTORED.touch()

    def _put_back(self, path: str, but_not: Collection[str] = ()) -> None:
        kept = self._files + path
        if os.path.islink(kept):
            _link(os.readlink(kept), path)
        elif os.path.isdir(kept) and os.path.isdir(path) and not self._is_linked(path):
            for name in os.listdir(kept):
                if f"{path}/{name}" not in but_not:
                    self._put_back(f"{path}/{name}", but_not)
        elif os.path.isfile(kept) and path.startswith(COPIED):  # useradd, for one, follows no link
            _remove(Path(path))
            shutil.copy2(kept, path)
        else:
            _link(kept, path)

    # Around a command

    @contextmanager
    def keeping_changes(self) -> Iterator[None]:
        """Keep what has changed since the start, and what the block removes, once the block has ended."""
        self.restore_the_rest()
        if not self._image.exists():
            self.folder.mkdir(exist_ok=True)
            replace_content(self._image, _digest_of_packages().encode())
        before = {entry.path for entry in _walk()}
        yield
        with _locked(Path(APT_LOCK)):  # another command may be in the middle of an install
            began = _STORE_IN_USE.lstat().st_ctime
            # dpkg's records come last: if this is cut off, they call nothing installed that was not kept.
            entries = sorted(_walk(), key=lambda entry: entry.path.startswith(DPKG))
            for entry in entries:
                with suppress(FileNotFoundError):  # it has just gone
                    if entry.stat(follow_symlinks=False).st_ctime >= began:
                        self._keep(entry)
            now = {entry.path for entry in entries}
            for path in before - now:
                if not os.path.lexists(path):
                    _remove(self.path_of(path))
            removed = (before | self._read_removed()) - now
            replace_content(self._removed, b"".join(os.fsencode(path) + b"\0" for path in removed))
            self._make_links_absolute()

    def _keep(self, entry: os.DirEntry[str]) -> None:
        kept = self.path_of(entry.path)
        if self._is_linked(entry.path):
            return
        kept.parent.mkdir(parents=True, exist_ok=True)
        if entry.is_symlink():
            target = os.readlink(entry.path)
            _remove(kept)
            if target.startswith(f"{self._files}/") and os.path.lexists(target):  # our link was renamed
                os.rename(target, kept)
                _link(str(kept), entry.path)
            else:
                kept.symlink_to(target)
        elif entry.is_dir():
            if kept.is_symlink() or not kept.is_dir():
                _remove(kept)
                kept.mkdir(entry.stat().st_mode & 0o777 | 0o700)
        elif entry.is_file() and not _is_copy_of(kept, entry):
            draft = self.folder / "draft"
            shutil.copy2(entry.path, draft)
            if kept.is_dir():
                _remove(kept)
            draft.replace(kept)
            if entry.path.startswith(LINKED):  # so that it counts in the quota once
                _link(str(kept), entry.path)

    def _make_links_absolute(self) -> None:
        """Rewrite relative links, which from inside the store would miss the image's own files."""
        for entry in _entries_below(self._files):
            if entry.is_symlink() and not os.path.isabs(target := os.readlink(entry.path)):
                folder = os.path.dirname(entry.path).removeprefix(self._files)
                _link(os.path.normpath(os.path.join(folder, target)), entry.path)

    def _is_linked(self, path: str) -> bool:
        return os.path.islink(path) and os.readlink(path) == self._files + path

    def _read_removed(self) -> set[str]:
        paths = self._removed.read_bytes().split(b"\0") if self._removed.exists() else []
        return {os.fsdecode(path) for path in paths if path}


def _walk() -> Iterator[os.DirEntry[str]]:
    for top in (*LINKED, *COPIED):
        yield from _entries_below(top)


def _entries_below(folder: str) -> Iterator[os.DirEntry[str]]:
    """Go through a tree, parents first. Folders that only root could change, such as the SDK, are skipped."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in list(entries):
            if entry.path in NOT_KEPT:
                continue
            if not entry.is_dir(follow_symlinks=False):
                yield entry
            elif os.access(entry.path, os.R_OK | os.W_OK | os.X_OK):
                yield entry
                yield from _entries_below(entry.path)


def _is_copy_of(kept: Path, entry: os.DirEntry[str]) -> bool:
    if not os.path.lexists(kept):
        return False
    old, new = kept.lstat(), entry.stat()
    return (old.st_mode, old.st_size, old.st_mtime_ns) == (new.st_mode, new.st_size, new.st_mtime_ns)


def _link(target: str, path: str) -> None:
    """Make a link in place of whatever is there. A file, which may be libc, is never absent meanwhile."""
    try:
        os.symlink(target, path)
    except FileExistsError:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        os.symlink(target, draft := f"{path}.podbay-link")
        os.replace(draft, path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def _digest_of_packages() -> str:
    return hashlib.sha256(Path(DPKG, "status").read_bytes()).hexdigest()


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """Take a lock of the kind that apt and dpkg take, and wait for it."""
    with file.open("a") as opened:
        fcntl.lockf(opened, fcntl.LOCK_EX)
        yield
