"""Replaces a file in one step, so that a reader, a fork or a crash finds the old content or the new."""

import errno
import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

PREFIX = ".podbay-draft-"
ABANDONED_SECONDS = 24 * 3600


class Draft:
    """The next content of `target`, or of the file that it links to. Until `commit`, it has no name.

    As a context manager it is committed, unless the block raises. `mode` is by default the target's.
    """

    def __init__(self, target: str | Path, *, mode: int | None = None, encoding: str | None = None) -> None:
        self.target = Path(os.path.realpath(target))
        self._mode = mode
        self._name = draft_name(self.target.parent)
        self._is_named = False
        self.file = open(self._create(), "w" if encoding else "wb", encoding=encoding)  # noqa: SIM115

    def _create(self) -> int:
        try:
            return os.open(self.target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:  # NFS has no files without a name
                raise
        _remove_abandoned(self.target.parent)
        self._is_named = True
        return os.open(self._name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)

    def commit(self, *, modified: float | None = None) -> None:
        """Put the content in the target's place, with `modified` as its time if that is given."""
        try:
            self.file.flush()
            descriptor, mode = self.file.fileno(), self._mode
            old_mode = self.target.stat().st_mode if self.target.exists() else None
            if (mode := old_mode if mode is None else mode) is not None:
                os.fchmod(descriptor, stat.S_IMODE(mode))
            if modified is not None:
                os.utime(descriptor, (modified, modified))
            if old_mode is not None:  # or a power cut could leave neither content
                os.fsync(descriptor)
            if not self._is_named:
                # Python follows the link in /proc only if it is given some folder's descriptor too.
                os.link(f"/proc/self/fd/{descriptor}", self._name, src_dir_fd=descriptor)
            self._name.replace(self.target)
        finally:
            self.discard()

    def discard(self) -> None:
        """Drop the content, and leave the target as it is."""
        with suppress(OSError):  # on a full disk, closing tries once more to write
            self.file.close()
        self._name.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error or self.file.closed:
            self.discard()
        else:
            self.commit()


def draft_name(folder: Path) -> Path:
    """Make up a hidden name in a folder, for something that is about to be renamed."""
    return folder / f"{PREFIX}{os.urandom(6).hex()}"


def replace_content(target: Path, content: bytes, *, mode: int | None = None) -> None:
    """Replace a file's content in one step."""
    with Draft(target, mode=mode) as draft:
        draft.file.write(content)


def ensure_content(target: Path, content: bytes) -> None:
    """Write the file, unless it already holds this."""
    if not target.exists() or target.read_bytes() != content:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_content(target, content)


def _remove_abandoned(folder: Path) -> None:
    """Remove drafts that a crash left. A recent one may be another session's, in a shared folder."""
    for draft in folder.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if draft.lstat().st_ctime < time.time() - ABANDONED_SECONDS:
                draft.unlink()
