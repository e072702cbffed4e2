"""Reads and saves the workspace's files."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_data_dir
from jupyter_server.services.contents.largefilemanager import LargeFileManager


class WorkspaceContents(LargeFileManager):
    """Unlike Jupyter's default it needs no threads, so it works while the sandbox is at its process limit."""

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
