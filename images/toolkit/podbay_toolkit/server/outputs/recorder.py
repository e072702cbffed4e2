"""Listens to one kernel for as long as it lives, and writes what no tab is there to take."""

import logging
import time
from typing import Any

from jupyter_client.session import Session
from jupyter_server.serverapp import ServerApp

from podbay_toolkit import control
from podbay_toolkit.masking import Mask
from podbay_toolkit.server.outputs import writing
from podbay_toolkit.server.outputs.placing import Place, places_of
from podbay_toolkit.server.outputs.run import Json, Run

WRITE_SECONDS = 2
PAUSE_PER_SECOND_SPENT = 20  # so that a huge notebook does not keep the server busy
SILENCE_SECONDS = 150  # within which Jupyter closes the socket of a tab that answers no ping
MAX_TABS = 20

log = logging.getLogger(__name__)


class Recorder:
    """Follows the runs of one kernel's cells."""

    def __init__(self, server: ServerApp, kernel_id: str) -> None:
        self.server, self.kernel_id = server, kernel_id
        self.runs: dict[str, Run] = {}  # by the id of the request
        self.path = ""
        self._places: dict[str, dict[str, Place]] = {}  # by tab, and by that tab's id for the cell
        self._mask = Mask(control.session().get("environment", {}))
        self._due = 0.0
        kernel = server.kernel_manager.get_kernel(kernel_id)
        self._session = Session(key=kernel.session.key)  # its own, or each message would count as a replay
        self._stream = kernel.connect_iopub()
        self._stream.on_recv(self._on_message)

    def begin(self, request_id: str, run: Run) -> None:
        """Follow a new run, in the place of any earlier run of its cell."""
        if run.tab in self._places:
            run.tab_tells_places, run.place = True, self._places[run.tab].get(run.cell_id)
        for id, earlier in list(self.runs.items()):
            if earlier.cell_id == run.cell_id:
                run.place = self.runs.pop(id).place or run.place
            elif run.place and earlier.place == run.place and earlier.tab != run.tab:
                del self.runs[id]  # a later tab has its own id for the same cell
        self.runs[request_id] = run

    def note_cells(self, tab: str, sources: dict[str, str]) -> None:
        """Take a tab's code cells, by its ids for them, as they were when it last read or saved the file."""
        self._places.pop(tab, None)
        self._places[tab] = places = dict(zip(sources, places_of(list(sources.values())), strict=True))
        if len(self._places) > MAX_TABS:
            del self._places[next(iter(self._places))]
        for run in self.runs.values():
            if run.tab == tab:
                run.tab_tells_places, run.place = True, places.get(run.cell_id)

    def leave(self, tab: str, silent_since: float | None) -> None:
        """Note that a tab has gone. One that fell silent first, as when asleep, lacks what ended since."""
        for run in self.runs.values():
            if run.tab == tab:
                run.missed |= bool(silent_since and run.done_at and run.done_at > silent_since)
                run.orphaned |= run.missed or not run.done

    def end_all(self) -> None:
        """End every run, as the kernel has died or was restarted."""
        for run in self.runs.values():
            if not run.done:
                run.take("status", {"execution_state": "idle"})

    def note_save(self) -> None:
        """Note that a tab's copy has replaced the file, and may lack what was written."""
        for run in self.runs.values():
            run.saved_since, run.written_version = True, 0

    def missed_runs(self, tab: str, since: int) -> list[Json]:
        """List the runs that a tab has missed, if they changed after the version `since`.

        A tab that was only cut off gets its unfinished runs' output from Jupyter, when it is back.
        """
        missed = []
        for run in self.runs.values():
            if run.orphaned:
                run.delivered = run.done
                if (run.tab != tab or run.missed) and run.version > since:
                    fields = ("cell_id", "place", "outputs", "execution_count", "done", "version")
                    missed.append({name: getattr(run, name) for name in fields})
        return missed

    async def write(self, *, now: bool = False) -> None:
        """Put the runs that have lost their tab into the notebook's file, if that is due or with `now`."""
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
        """Stop listening to the kernel."""
        self._stream.close()

    def _write(self, runs: list[Run]) -> None:
        if not self.path:
            self.runs.clear()  # a console's kernel
            return
        contents = self.server.contents_manager
        model = contents.get(self.path, type="notebook")
        places = writing.put(runs, self.runs.values(), model["content"], self._mask)
        if model["writable"]:
            contents.save_outputs(model["content"], self.path)
            for run, place in places.items():
                run.place = place
        for run in runs:
            run.written_version = run.version

    async def _find_path(self) -> None:
        """Look up the notebook's path, which may change. It is remembered, for a kernel that is shut down."""
        for session in await self.server.session_manager.list_sessions():
            if session["kernel"]["id"] == self.kernel_id and session["type"] == "notebook":
                self.path = session["path"]

    def _on_message(self, frames: list[Any]) -> None:
        if not self.runs:
            return
        message = self._session.deserialize(self._session.feed_identities(frames)[1])
        kind, content = message["msg_type"], message["content"]
        if kind == "update_display_data":
            for each in self.runs.values():
                each.update_display(content)
        elif run := self.runs.get(message["parent_header"].get("msg_id")):
            run.take(kind, content)


def _is_settled(run: Run) -> bool:
    if run.done_at is None:
        return False
    if run.orphaned:
        return run.delivered and run.written_version == run.version
    return time.time() > run.done_at + SILENCE_SECONDS
