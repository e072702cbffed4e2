"""Where the recorders meet Jupyter: its kernel sockets, its saves, and a route for a returning tab."""

import json
from contextlib import suppress
from typing import Any

from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.services.kernels.connection.base import deserialize_msg_from_ws_v1
from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection
from tornado import web

from podbay_toolkit.server.outputs.recorder import Recorder
from podbay_toolkit.server.outputs.run import Json, Run

recorders: dict[str, Recorder] = {}


class WatchedConnection(ZMQChannelsWebsocketConnection):
    def connect(self) -> Any:
        if self.kernel_id not in recorders:
            recorders[self.kernel_id] = Recorder(ServerApp.instance(), self.kernel_id)
        return super().connect()

    def handle_incoming_message(self, incoming_msg: Any) -> None:
        with suppress(ValueError, KeyError, TypeError):  # not a notebook's cell
            header, metadata, content = self._parts(incoming_msg)
            if header["msg_type"] == "execute_request":
                run = Run(str(metadata["cellId"]), content["code"], tab=self.session.session)
                recorders[self.kernel_id].begin(header["msg_id"], run)
        super().handle_incoming_message(incoming_msg)

    def disconnect(self) -> None:
        if recorder := recorders.get(self.kernel_id):
            recorder.leave(self.session.session)
        super().disconnect()

    def _parts(self, message: Any) -> tuple[Json, Json, Json]:
        if self.subprotocol == "v1.kernel.websocket.jupyter.org":
            header, _, metadata, content, *_ = deserialize_msg_from_ws_v1(message)[1]
            return json.loads(header), json.loads(metadata), json.loads(content)
        whole = json.loads(message)
        return whole["header"], whole["metadata"], whole["content"]


class OutputsHandler(APIHandler):
    _track_activity = False

    @web.authenticated
    def get(self, kernel_id: str) -> None:
        recorder, since = recorders.get(kernel_id), self.get_argument("since", "0")
        tab = self.get_argument("tab", "")
        runs = recorder.news_for(tab, int(since) if since.isdecimal() else 0) if recorder else []
        more = bool(recorder and any(not run.done and run.tab != tab for run in recorder.runs.values()))
        self.finish({"runs": runs, "more": more})


async def write_all(server: ServerApp, *, now: bool = False) -> None:
    for kernel_id, recorder in list(recorders.items()):
        is_gone = kernel_id not in server.kernel_manager
        await recorder.write(now=now or is_gone)
        if is_gone and kernel_id in recorders:
            recorders.pop(kernel_id).close()


def note_save(path: str) -> None:
    for recorder in recorders.values():
        if recorder.path == path.strip("/"):
            recorder.note_save()
