"""Keeps a checked program from changing its user's files, for what it would save is untrained."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import importlib.util
import io
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from ipusim_check import Stop

# Downloads and compiled modules go to these as usual.
CACHE_FOLDERS = {".cache", "__pycache__"}
CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "TORCH_HOME", "MPLCONFIGDIR"),
    *("HF_HOME", "HF_DATASETS_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE"),
)
WRITES = os.O_WRONLY | os.O_RDWR
NO_FOLDER = -1  # an audit event's `dir_fd`, when the call had none


class FileGuard:
    """Gives the program a private copy of each existing file that it writes.

    Any other change to such a file stops the check. Once `results_are_placeholders`, the files that the
    program makes are deleted when the process ends.
    """

    def __init__(self) -> None:
        self.results_are_placeholders = False
        self._scratch = Path(tempfile.mkdtemp(prefix="ipusim-check-")).resolve()
        self._copies: dict[Path, Path] = {}
        self._made: set[Path] = set()
        self._to_delete: list[Path] = []

    def install(self) -> None:
        real_open, real_save = builtins.open, torch.save

        def guarded_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            writes = "x" not in mode and any(letter in mode for letter in "wa+")
            if copy := self._copy_of(file, make=writes, with_content="w" not in mode):
                file = copy
                kwargs.pop("opener", None)  # pathlib's ignores the name that it is given
            return real_open(file, mode, *args, **kwargs)

        def guarded_save(obj: object, f: Any, *args: Any, **kwargs: Any) -> None:
            real_save(obj, self._destination(f), *args, **kwargs)

        builtins.open = io.open = guarded_open  # type: ignore[assignment]
        torch.save = guarded_save
        os.rename = os.replace = self._guarded_rename(os.replace)
        if importlib.util.find_spec("safetensors"):
            self._guard_safetensors()
        sys.addaudithook(self._audit)
        atexit.register(self._clean_up)  # before the program's own, so it runs after them

    def _guarded_rename(self, real_rename: Any) -> Any:
        def rename(src: Any, dst: Any, **folders: Any) -> None:
            if not folders and (copy := self._copy_of(dst, make=True, with_content=False)):
                shutil.move(src, copy)
            else:
                real_rename(src, dst, **folders)

        return rename

    def _guard_safetensors(self) -> None:
        import safetensors

        real = safetensors.serialize_file
        safetensors.serialize_file = lambda tensors, filename, *args, **kwargs: real(
            tensors, self._destination(filename), *args, **kwargs
        )

    def _destination(self, file: Any) -> Any:
        """Where a library that writes from compiled code, unseen by Python, must write `file`."""
        if copy := self._copy_of(file, make=True, with_content=False):
            return str(copy)
        if isinstance(file, (str, os.PathLike)):
            self._note_made(Path(file).resolve())
        return file

    def _copy_of(self, file: Any, *, make: bool, with_content: bool) -> Path | None:
        """The private copy that stands for a file, if it has one or needs one."""
        if not isinstance(file, (str, bytes, os.PathLike)) or not (make or self._copies):
            return None
        path = Path(os.fsdecode(file)).resolve()
        if make and path not in self._copies and self._is_protected(path):
            copy = Path(tempfile.mkdtemp(dir=self._scratch), path.name)
            if with_content:
                shutil.copyfile(path, copy)
            self._copies[path] = copy
        return self._copies.get(path)

    def _is_exempt(self, path: Path) -> bool:
        caches = [Path(os.environ[name]).resolve() for name in CACHE_VARIABLES if os.environ.get(name)]
        folders = [self._scratch, Path("/dev"), Path("/proc"), *caches]
        return (
            path.suffix == ".lock"
            or not CACHE_FOLDERS.isdisjoint(path.parts)
            or any(path.is_relative_to(folder) for folder in folders)
        )

    def _is_protected(self, path: Path) -> bool:
        own = not self._made.isdisjoint((path, *path.parents))
        return (path.is_file() or path.is_dir()) and not own and not self._is_exempt(path)

    def _note_made(self, path: Path) -> None:
        if not os.path.lexists(path) and not self._is_exempt(path):
            self._made.add(path)
            if self.results_are_placeholders:
                self._to_delete.append(path)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        """Python calls this before each of its own operations on a file."""
        if event == "open" and args[2] & WRITES and not isinstance(args[0], int):
            path = Path(os.fsdecode(args[0])).resolve()
            if path.is_file() and not args[2] & os.O_EXCL:
                self._stop_if_protected(path, "change")
            self._note_made(path)
        elif event == "os.truncate" and not isinstance(args[0], int):
            self._stop_if_protected(Path(os.fsdecode(args[0])).resolve(), "change")
        elif event == "os.remove":
            self._stop_if_protected(_entry(*args), "delete")
        elif event == "os.rename":
            self._stop_if_protected(_entry(args[0], args[2]), "move")
            self._stop_if_protected(_entry(args[1], args[3]), "replace")
            self._note_made(_entry(args[1], args[3]))
        elif event == "os.mkdir":
            self._note_made(_entry(args[0], args[2]))

    def _stop_if_protected(self, path: Path, action: str) -> None:
        if self._is_protected(path) and not path.is_symlink():
            raise Stop(f"The program would {action} {path}. Give it a new folder for its output.")

    def _clean_up(self) -> None:
        for path in reversed(self._to_delete):
            with contextlib.suppress(OSError):  # it is gone, or holds what another process made
                path.rmdir() if path.is_dir() else path.unlink()
        shutil.rmtree(self._scratch)


def _entry(name: Any, folder_descriptor: int) -> Path:
    """The full path of a folder's entry. If that is a link, it is not followed."""
    folder = "." if folder_descriptor == NO_FOLDER else f"/proc/self/fd/{folder_descriptor}"
    path = Path(folder, os.fsdecode(name))
    return path.parent.resolve() / path.name
