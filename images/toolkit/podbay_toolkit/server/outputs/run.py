"""One run of a cell, and its outputs as a notebook would hold them."""

import json
import re
import time
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from podbay_toolkit.server.outputs.placing import Place

Json = dict[str, Any]

MAX_CHARACTERS = 10_000_000
CUT_NOTICE = "[Earlier output is left out: it was over 10 MB.]\n"

_FIELDS = {
    "display_data": ("data", "metadata"),
    "execute_result": ("data", "metadata", "execution_count"),
    "error": ("ename", "evalue", "traceback"),
}
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)
_versions = count(1)


@dataclass
class Shown:
    """One output of a cell, with its size in characters."""

    output: Json
    size: int
    display_id: str | None = None


@dataclass(eq=False)
class Run:
    """One execution of a cell."""

    cell_id: str
    code: str
    tab: str  # the client's session
    place: Place | None = None  # of its cell in the file
    tab_tells_places: bool = False  # so a cell with no place is not in the file
    execution_count: int | None = None
    done_at: float | None = None
    orphaned: bool = False  # its tab went before it had the end
    missed: bool = False  # it ended while its tab was silent, so Jupyter has nothing to replay
    saved_since: bool = False  # the notebook was saved after it was sent, so the file has the later source
    delivered: bool = False  # another tab has fetched its end
    version: int = field(default_factory=lambda: next(_versions))
    written_version: int = 0
    _shown: list[Shown] = field(default_factory=list)
    _size: int = 0
    _is_cut: bool = False
    _clear_next: bool = False
    _captured_by: set[str] = field(default_factory=set)

    @property
    def done(self) -> bool:
        """Whether the kernel has finished it."""
        return self.done_at is not None

    @property
    def outputs(self) -> list[Json]:
        """Its outputs, after a notice if earlier ones were dropped."""
        notice = [{"output_type": "stream", "name": "stderr", "text": CUT_NOTICE}] if self._is_cut else []
        return notice + [dict(each.output) for each in self._shown]

    def take(self, kind: str, content: Json) -> None:
        """Apply one of the kernel's messages about this run."""
        if kind == "status":
            if content["execution_state"] == "idle" and not self.done:
                self.done_at = time.time()
        elif kind == "execute_input":
            self.execution_count = content["execution_count"]
        elif kind == "comm_msg":
            self._note_capture(content)
            return
        elif self._captured_by:
            return
        elif kind == "clear_output":
            self._clear_next = content.get("wait", False)
            if not self._clear_next:
                self._clear()
        elif kind == "stream" or kind in _FIELDS:
            self._add(kind, content)
        self.changed()

    def update_display(self, content: Json) -> None:
        """Replace the outputs that have the message's display id."""
        for shown in self._shown:
            if shown.display_id and shown.display_id == content.get("transient", {}).get("display_id"):
                shown.output |= {"data": content["data"], "metadata": content["metadata"]}
                self.changed()

    def changed(self) -> None:
        """Give the run a new version, so that it is written and sent again."""
        self.version = next(_versions)

    def _note_capture(self, content: Json) -> None:
        """Note which widgets take this run's output.

        An Output widget names a request while that request's output is meant for it alone.
        """
        state = content.get("data", {}).get("state")
        if isinstance(state, dict) and "msg_id" in state:
            if state["msg_id"]:
                self._captured_by.add(content["comm_id"])
            else:
                self._captured_by.discard(content["comm_id"])

    def _add(self, kind: str, content: Json) -> None:
        if self._clear_next:
            self._clear()
        if kind == "stream":
            self._add_text(content["name"], content["text"])
        else:
            output = {"output_type": kind, **{name: content[name] for name in _FIELDS[kind]}}
            self._append(
                Shown(output, len(json.dumps(output)), content.get("transient", {}).get("display_id"))
            )
        while self._size > MAX_CHARACTERS and len(self._shown) > 1:
            self._size -= self._shown.pop(0).size
            self._is_cut = True

    def _add_text(self, name: str, text: str) -> None:
        """Add text to a stream.

        A long stream is kept in parts, so that adding to it stays cheap and its start can be dropped.
        """
        last = self._shown[-1] if self._shown else None
        before = ""
        if last and last.output.get("name") == name and last.size < MAX_CHARACTERS // 100:
            self._size -= self._shown.pop().size
            before, newline, unfinished = last.output["text"].rpartition("\n")
            before, text = before + newline, unfinished + text
        text = before + (_OVERWRITTEN.sub("", text) if "\r" in text else text)
        self._is_cut |= len(text) > MAX_CHARACTERS
        text = text[-MAX_CHARACTERS:]
        self._append(Shown({"output_type": "stream", "name": name, "text": text}, len(text)))

    def _append(self, shown: Shown) -> None:
        self._shown.append(shown)
        self._size += shown.size

    def _clear(self) -> None:
        self._shown, self._size, self._is_cut, self._clear_next = [], 0, False, False
