"""Podbay's routes under Jupyter's base URL."""

from typing import Any

from jupyter_server.auth.decorator import ws_authenticated
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from jupyter_server.utils import url_path_join
from tornado import web
from tornado.websocket import WebSocketHandler

from podbay_toolkit import control
from podbay_toolkit.server import export_formats
from podbay_toolkit.server.apps import AppHandler
from podbay_toolkit.server.commands import CommandSocket
from podbay_toolkit.server.copies import CopyHandler
from podbay_toolkit.server.ipus import FreeIpuHandler, IpusHandler
from podbay_toolkit.server.outputs.connection import OutputsHandler
from podbay_toolkit.server.ssh import SshSocket
from podbay_toolkit.server.tabs import Tabs


class HomeHandler(JupyterHandler):
    """Redirects to Lab or to Notebook. The server may have started before it was known which."""

    @web.authenticated
    def get(self) -> None:
        page = "tree" if control.session().get("interface") == "notebook" else "lab"
        self.redirect(url_path_join(self.base_url, page))


class StatusHandler(APIHandler):
    """Gives the session's status, as a tab shows it."""

    _track_activity = False

    @web.authenticated
    def get(self) -> None:
        self.finish(self.settings["podbay_tabs"].status())


class ExportFormatsHandler(APIHandler):
    """Stands in for Jupyter's own list, which takes far longer."""

    @web.authenticated
    def get(self) -> None:
        self.finish(export_formats.LISTING.read_text())


class ActivityHandler(APIHandler):
    """Takes a tab's word that a person is using it."""

    @web.authenticated
    def post(self) -> None:
        self.settings["podbay_tabs"].activity.touch()
        self.set_status(204)
        self.finish()


class TabSocket(WebSocketMixin, WebSocketHandler, JupyterHandler):
    """Sends the status whenever it changes. Told `stopping`, a tab saves and then answers `saved`."""

    @property
    def tabs(self) -> Tabs:
        return self.settings["podbay_tabs"]

    @ws_authenticated
    async def get(self, *args: Any, **kwargs: Any) -> None:
        await super().get(*args, **kwargs)

    def open(self, *args: Any, **kwargs: Any) -> None:
        super().open(*args, **kwargs)
        self.tabs.join(self)

    def on_message(self, message: str | bytes) -> None:
        if message == "saved":
            self.tabs.saved(self)

    def on_close(self) -> None:
        self.tabs.leave(self)


ROUTES = {
    "/?": HomeHandler,
    "/api/nbconvert": ExportFormatsHandler,
    "/podbay/apps/([0-9]{1,5})/.*": AppHandler,
    "/podbay/status": StatusHandler,
    "/podbay/activity": ActivityHandler,
    "/podbay/tab": TabSocket,
    "/podbay/exec": CommandSocket,
    "/podbay/ssh": SshSocket,
    "/podbay/copies/([0-9a-f]{32})": CopyHandler,
    "/podbay/outputs/([0-9a-f-]{36})": OutputsHandler,
    "/podbay/ipus": IpusHandler,
    "/podbay/ipus/([0-9]{1,3})/free": FreeIpuHandler,
}
