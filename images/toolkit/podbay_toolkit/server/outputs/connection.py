"""Where the recorders meet Jupyter: its kernel sockets, its saves, and a route for a returning tab."""

import json
import time
from contextlib import suppress
from typing import Any

from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.services.kernels.connection.base import deserialize_msg_from_ws_v1
from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection
from tornado import web

from podbay_toolkit.server.outputs.recorder import Recorder
from podbay_toolkit.server.outputs.run import Json, Run

PONG_SECONDS = 5  # after which a ping counts as unanswered

recorders: dict[str, Recorder] = {}


def _recorder_of(kernel_id: str) -> Recorder:
    if kernel_id not in recorders:
        recorders[kernel_id] = Recorder(ServerApp.instance(), kernel_id)
    return recorders[kernel_id]


class WatchedConnection(ZMQChannelsWebsocketConnection):
    """A tab's socket to a kernel. It tells the recorder which cells the tab runs, and when the tab goes."""

    def connect(self) -> Any:
        _recorder_of(self.kernel_id)
        if connected := super().connect():
            # What was kept for a returning tab is bounded, and comes at once: the limit would drop its end.
            self.limit_rate = False
            connected.add_done_callback(lambda _: setattr(self, "limit_rate", True))
        return connected

    def handle_incoming_message(self, incoming_msg: Any) -> None:
        with suppress(ValueError, KeyError, TypeError):  # not a notebook's cell
            header, metadata, content = self._parts(incoming_msg)
            if header["msg_type"] == "execute_request":
                run = Run(str(metadata["cellId"]), content["code"], tab=self.session.session)
                recorders[self.kernel_id].begin(header["msg_id"], run)
        super().handle_incoming_message(incoming_msg)

    def disconnect(self) -> None:
        if recorder := recorders.get(self.kernel_id):
            socket = self.websocket_handler
            is_silent = time.time() - socket.last_pong > socket.ping_interval / 1000 + PONG_SECONDS
            recorder.leave(self.session.session, socket.last_pong if is_silent else None)
        super().disconnect()

    def _parts(self, message: Any) -> tuple[Json, Json, Json]:
        if self.subprotocol == "v1.kernel.websocket.jupyter.org":
            header, _, metadata, content, *_ = deserialize_msg_from_ws_v1(message)[1]
            return json.loads(header), json.loads(metadata), json.loads(content)
        whole = json.loads(message)
        return whole["header"], whole["metadata"], whole["content"]


class OutputsHandler(APIHandler):
    """Gives a tab the runs that it missed with GET, and takes the list of its cells with PUT."""

    _track_activity = False

    @web.authenticated
    def get(self, kernel_id: str) -> None:
        recorder, since = recorders.get(kernel_id), self.get_argument("since", "0")
        tab = self.get_argument("tab", "")
        runs = recorder.missed_runs(tab, int(since) if since.isdecimal() else 0) if recorder else []
        unfinished = [run for run in recorder.runs.values() if not run.done] if recorder else []
        self.finish({"runs": runs, "more": any(run.orphaned or run.tab != tab for run in unfinished)})

    @web.authenticated
    def put(self, kernel_id: str) -> None:
        try:
            sources = {str(id): str(source) for id, source in json.loads(self.request.body)["cells"]}
        except (ValueError, KeyError, TypeError):
            raise web.HTTPError(400, 'Send {"cells": [[ID, SOURCE], ...]}.') from None
        _recorder_of(kernel_id).note_cells(self.get_argument("tab"), sources)
        self.finish({})


async def write_all(server: ServerApp, *, now: bool = False) -> None:
    """Have each recorder write what is due, or with `now` all that it has. Drop those of ended kernels."""
    for kernel_id, recorder in list(recorders.items()):
        is_gone = kernel_id not in server.kernel_manager
        await recorder.write(now=now or is_gone)
        if is_gone and kernel_id in recorders:
            recorders.pop(kernel_id).close()


def note_save(path: str) -> None:
    """Tell the recorders of a notebook that a tab has saved it."""
    for recorder in recorders.values():
        if recorder.path == path.strip("/"):
            recorder.note_save()
