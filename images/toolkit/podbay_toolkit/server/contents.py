"""Reads and saves the workspace's files."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import nbformat
from jupyter_core.paths import jupyter_data_dir
from jupyter_server.services.contents.largefilemanager import LargeFileManager

from podbay_toolkit.server.outputs.connection import note_save


class WorkspaceContents(LargeFileManager):
    """Unlike Jupyter's default it needs no threads, so it works while the sandbox is at its process limit."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rewritten: dict[
            str, tuple[str, str]
        ] = {}  # by path: its hash now, and before outputs were added

    def save(self, model: dict[str, Any], path: str = "") -> Any:
        saved = super().save(model, path)
        note_save(path)
        return saved

    def save_outputs(self, notebook: Any, path: str) -> None:
        """To a tab, the file keeps the hash that it had. Or the next save would ask whose version to keep."""
        before = self.get(path, content=False, require_hash=True)["hash"]
        self.check_and_sign(notebook, path)
        # Jupyter writes in place, and a fork or a backup may read the file at any moment.
        file = Path(self._get_os_path(path)).resolve()
        draft = file.with_name(f".{file.name[:100]}.outputs")
        try:
            nbformat.write(notebook, draft)
            shutil.copymode(file, draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
        self._rewritten[path] = super().get(path, content=False, require_hash=True)["hash"], before

    def get(
        self,
        path: str,
        content: bool = True,
        type: Any = None,
        format: Any = None,
        require_hash: bool = False,
    ) -> Any:
        model = super().get(path, content, type, format, require_hash)
        now, before = self._rewritten.get(path.strip("/"), ("", ""))
        return model | {"hash": before} if model.get("hash") == now else model

    def check_and_sign(self, *args: Any, **kwargs: Any) -> None:
        with self._signatures():
            super().check_and_sign(*args, **kwargs)

    def mark_trusted_cells(self, nb: Any, path: str = "") -> None:
        with self._signatures():
            super().mark_trusted_cells(nb, path)
            return
        self.notary.mark_cells(nb, False)  # or the file's own word would be taken for it

    @contextmanager
    def _signatures(self) -> Iterator[None]:
        """They are kept in the home folder, which may be new, cleared or full. That must not cost a save."""
        with suppress(OSError):
            Path(jupyter_data_dir()).mkdir(parents=True, exist_ok=True)
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.log.warning("Notebook signatures cannot be used: %s", error)
