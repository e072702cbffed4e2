"""Listens to one kernel for as long as it lives, and writes what no tab is there to take."""

import logging
import time
from typing import Any

from jupyter_client.session import Session
from jupyter_server.serverapp import ServerApp
from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_code_cell

from podbay_toolkit.server.outputs.run import Json, Run

WRITE_SECONDS = 2
PAUSE_PER_SECOND_SPENT = 20  # so that a huge notebook does not keep the server busy

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, server: ServerApp, kernel_id: str) -> None:
        self.server, self.kernel_id = server, kernel_id
        self.runs: dict[str, Run] = {}  # by the id of the request
        self.path = ""
        self._due = 0.0
        kernel = server.kernel_manager.get_kernel(kernel_id)
        self._session = Session(key=kernel.session.key)  # its own, or each message would count as a replay
        self._stream = kernel.connect_iopub()
        self._stream.on_recv(self._hear)

    def begin(self, request_id: str, run: Run) -> None:
        self.runs = {id: each for id, each in self.runs.items() if each.cell_id != run.cell_id}
        self.runs[request_id] = run

    def leave(self, tab: str) -> None:
        for run in self.runs.values():
            run.orphaned |= run.tab == tab

    def end_all(self) -> None:
        """The kernel has died or was restarted."""
        for run in self.runs.values():
            if not run.done:
                run.take("status", {"execution_state": "idle"})

    def note_save(self) -> None:
        """A tab's copy has replaced the file, and may lack what was written."""
        for run in self.runs.values():
            run.saved_since, run.written_version = True, 0

    def news_for(self, tab: str, since: int) -> list[Json]:
        """A tab that was only cut off gets its own runs' output from Jupyter, when it is back."""
        news = []
        for run in self.runs.values():
            if run.orphaned:
                run.delivered = run.done
                if run.tab != tab and run.version > since:
                    fields = ("cell_id", "code", "outputs", "execution_count", "done", "version")
                    news.append({name: getattr(run, name) for name in fields})
        return news

    async def write(self, *, now: bool = False) -> None:
        if self.runs:
            await self._find_path()
        unwritten = [run for run in self.runs.values() if run.orphaned and run.version > run.written_version]
        if unwritten and (now or time.monotonic() >= self._due):
            began = time.monotonic()
            try:
                self._write(unwritten)
            except Exception as error:  # such as a full disk, or a file that is being replaced
                log.warning("Output could not be written to %s: %s", self.path, error)
            self._due = began + max(WRITE_SECONDS, PAUSE_PER_SECOND_SPENT * (time.monotonic() - began))
        self.runs = {id: run for id, run in self.runs.items() if not _is_settled(run)}

    def close(self) -> None:
        self._stream.close()

    def _write(self, runs: list[Run]) -> None:
        if not self.path:
            self.runs.clear()  # a console's kernel
            return
        contents = self.server.contents_manager
        model = contents.get(self.path, type="notebook")
        for run in runs:
            _put(run, model["content"])
        if model["writable"]:
            contents.save_outputs(model["content"], self.path)
        for run in runs:
            run.written_version = run.version

    async def _find_path(self) -> None:
        """Each time, since it may be renamed; and remembered, for a kernel that is shut down."""
        for session in await self.server.session_manager.list_sessions():
            if session["kernel"]["id"] == self.kernel_id and session["type"] == "notebook":
                self.path = session["path"]

    def _hear(self, frames: list[Any]) -> None:
        if not self.runs:
            return
        message = self._session.deserialize(self._session.feed_identities(frames)[1])
        kind, content = message["msg_type"], message["content"]
        if kind == "update_display_data":
            for each in self.runs.values():
                each.update_display(content)
        elif run := self.runs.get(message["parent_header"].get("msg_id")):
            run.take(kind, content)
            if run.done and not run.orphaned:
                del self.runs[message["parent_header"]["msg_id"]]


def _is_settled(run: Run) -> bool:
    return run.done and (not run.orphaned or (run.delivered and run.written_version == run.version))


def _put(run: Run, notebook: NotebookNode) -> None:
    """An old notebook's cells have no ids, and a cell may have been run before it was ever saved."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    by_id = (cell for cell in cells if cell.get("id") == run.cell_id)
    cell = next(by_id, None) or next((cell for cell in cells if cell.source == run.code), None)
    if cell is None:
        if run.saved_since:
            return  # it was deleted
        notebook.cells.append(cell := new_code_cell(id=run.cell_id))
        if notebook.nbformat_minor < 5:
            del cell["id"]
    if not run.saved_since:
        cell.source = run.code
    cell.outputs, cell.execution_count = from_dict(run.outputs), run.execution_count
    cell.metadata["trusted"] = True  # this user ran it
