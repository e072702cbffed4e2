"""Has Jupyter write every file in one step. By itself it writes in place, where a crash leaves half."""

import errno
import os
import shutil
import tempfile
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from jupyter_server.services.contents.filecheckpoints import FileCheckpoints
from jupyter_server.services.contents.filemanager import FileContentsManager
from jupyterlab_server import settings_handler

from podbay_toolkit.drafts import Draft, draft_name, replace_content
from podbay_toolkit.server import places
from podbay_toolkit.server.errors import ShownError
from podbay_toolkit.server.uploads import LAST_CHUNK, Uploads

INSUFFICIENT_STORAGE = 507


@contextmanager
def _writing_to(file: str) -> Iterator[None]:
    """Refuse a read-only file, which a rename would replace all the same, and say why a write failed."""
    name = os.path.basename(file)
    try:
        if any(
            os.path.exists(each) and not os.access(each, os.W_OK)
            for each in (file, os.path.dirname(os.path.realpath(file)))
        ):
            raise PermissionError
        yield
    except PermissionError as error:
        raise ShownError(403, f"Permission denied: {name} or its folder is read-only.") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            problem = f"The disk is full, so {name} is as it was. Delete some files, then save again."
            raise ShownError(INSUFFICIENT_STORAGE, problem) from error
        raise ShownError(500, f"{name} could not be written, and is as it was: {error.strerror}.") from error


class AtomicCheckpoints(FileCheckpoints):
    """Makes and restores Jupyter's checkpoints in one step."""

    def _get_os_path(self, path: str) -> str:
        return places.locate(path)

    def list_checkpoints(self, path: str) -> Any:
        """List none in a read-only folder, where Jupyter would fail to make the folder for them."""
        is_writable = os.access(os.path.dirname(places.locate(path)), os.W_OK)
        return super().list_checkpoints(path) if is_writable else []

    def _copy(self, src: str, dest: str) -> None:
        """Make a checkpoint, which is as private as its file; or restore one."""
        is_restoring = Path(src).parent.name == self.checkpoint_dir
        mode = None if is_restoring else os.stat(src).st_mode | 0o200
        with _writing_to(dest), open(src, "rb") as source, Draft(dest, mode=mode) as draft:
            shutil.copyfileobj(source, draft.file)


class AtomicContents(FileContentsManager):
    """Saves, uploads and copies in one step.

    Unlike Jupyter's default it needs no threads, so it works while the sandbox is at its process limit.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(checkpoints_class=AtomicCheckpoints, **kwargs)
        self._uploads = Uploads()

    def _get_os_path(self, path: str) -> str:
        return places.locate(path)

    @contextmanager
    def atomic_writing(self, os_path: str, text: bool = True, encoding: str = "utf-8") -> Iterator[IO[Any]]:
        with _writing_to(os_path), Draft(os_path, encoding=encoding if text else None) as draft:
            yield draft.file

    def save(self, model: dict[str, Any], path: str = "") -> Any:
        if (chunk := model.get("chunk")) is None:
            return super().save(model, path)
        path = path.strip("/")
        with _writing_to(file := self._get_os_path(path)):
            self._uploads.add(file, chunk, _content_of_chunk(model))
        self.emit(data={"action": "save", "path": path})
        if chunk == LAST_CHUNK:
            return self.get(path, content=False)
        now = datetime.now(UTC)
        return dict.fromkeys(("mimetype", "content", "format", "size")) | {
            "name": Path(path).name,
            "path": path,
            "type": "file",
            "writable": True,
            "created": now,
            "last_modified": now,
        }

    def _copy_dir(self, from_path: str, to_path_original: str, to_name: str, to_path: str) -> Any:
        source, target = (self._get_os_path(path.strip("/")) for path in (from_path, to_path))
        if Path(target).is_relative_to(source):
            raise ShownError(400, "A folder cannot be copied into itself. Choose another place.")
        draft = draft_name(Path(target).parent)
        try:
            with _writing_to(target):
                shutil.copytree(source, draft)
                draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return self.get(to_path, content=False)


def save_settings_atomically() -> None:
    """Have Lab write a person's settings aside first. On a full disk it would empty their file."""
    save = settings_handler.save_settings

    def save_aside(schemas_dir: str, settings_dir: str, *args: Any) -> None:
        with _writing_to(settings_dir), tempfile.TemporaryDirectory() as aside:
            save(schemas_dir, aside, *args)
            for file in Path(aside).rglob("*.jupyterlab-settings"):
                (target := settings_dir / file.relative_to(aside)).parent.mkdir(parents=True, exist_ok=True)
                replace_content(target, file.read_bytes())

    settings_handler.save_settings = save_aside


def _content_of_chunk(model: dict[str, Any]) -> bytes:
    content = model.get("content")
    if (
        model.get("type") != "file"
        or not isinstance(content, str)
        or model.get("format") not in ("text", "base64")
    ):
        raise ShownError(400, "A chunk needs the type file, and content in the format text or base64.")
    try:
        return content.encode() if model["format"] == "text" else b64decode(content)
    except ValueError as error:
        raise ShownError(400, f"The chunk's content cannot be decoded: {error}.") from error
