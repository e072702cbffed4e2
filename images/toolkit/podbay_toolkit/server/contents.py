"""Reads and saves the workspace's files."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_data_dir

from podbay_toolkit.server import places
from podbay_toolkit.server.errors import ShownError
from podbay_toolkit.server.outputs.connection import note_save
from podbay_toolkit.server.saving import AtomicContents

MAX_LINES_APART = 10_000


class WorkspaceContents(AtomicContents):
    """Adds the other places, recorded outputs, and signatures whose failure costs no save."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # By path: its hash now, and before outputs were added.
        self._rewritten: dict[str, tuple[str, str]] = {}

    def save(self, model: dict[str, Any], path: str = "") -> Any:
        saved = super().save(model, path)
        note_save(path)
        return saved

    def save_outputs(self, notebook: Any, path: str) -> None:
        """Save a notebook with recorded outputs.

        To a tab, the file keeps the hash that it had, or the next save would ask whose version to keep.
        """
        before = self.get(path, content=False, require_hash=True)["hash"]
        self.check_and_sign(notebook, path)
        for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
            if output.get("text", "").count("\n") > MAX_LINES_APART:
                output["text"] = [output["text"]]  # or nbformat makes an object of each line
        self._save_notebook(self._get_os_path(path), notebook)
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
        if content and not path.strip("/"):
            model["content"] += [self.get(name, content=False) for name in places.places()]
        now, before = self._rewritten.get(path.strip("/"), ("", ""))
        return model | {"hash": before} if model.get("hash") == now else model

    def delete(self, path: str) -> None:
        _refuse_place(path)
        super().delete(path)

    def rename(self, old_path: str, new_path: str) -> None:
        _refuse_place(old_path)
        super().rename(old_path, new_path)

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
        """Log a failure of the notebooks' signatures, and carry on.

        They are kept in the home folder, which may be new, cleared or full. That must not cost a save.
        """
        with suppress(OSError):
            Path(jupyter_data_dir()).mkdir(parents=True, exist_ok=True)
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.log.warning("Notebook signatures cannot be used: %s", error)


def _refuse_place(path: str) -> None:
    if (name := path.strip("/")) in places.places():
        raise ShownError(403, f"{name} cannot be removed or renamed. Open it, and choose the files in it.")
