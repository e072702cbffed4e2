"""Podbay's jupyter_server extension: tells the agent of readiness and activity, and stops in good order."""

import asyncio
import signal
from typing import Any

from jsonschema import validators
from jupyter_server.serverapp import ServerApp
from jupyterlab_server import settings_utils
from tornado.ioloop import PeriodicCallback
from tornado.web import RequestHandler

from podbay_toolkit import control
from podbay_toolkit.server import installed_extensions
from podbay_toolkit.server.activity import Activity
from podbay_toolkit.server.copies import Copies
from podbay_toolkit.server.handlers import ROUTES
from podbay_toolkit.server.load_guard import guard_pages
from podbay_toolkit.server.outputs.connection import write_all
from podbay_toolkit.server.saving import save_settings_atomically
from podbay_toolkit.server.ssh import SshServer
from podbay_toolkit.server.static_files import use_gateway_copy
from podbay_toolkit.server.tabs import Tabs
from podbay_toolkit.server.terminal_warnings import TerminalWarnings

SAMPLE_SECONDS = 1
CONTENTS_EVENTS = "https://events.jupyter.org/jupyter_server/contents_service/v1"


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    activity = Activity(server)
    server.web_app.settings["podbay_tabs"] = tabs = Tabs(activity)
    server.web_app.settings["podbay_ssh"] = ssh = SshServer(activity)
    server.web_app.settings["podbay_copies"] = Copies()
    server.web_app.settings["page_config_hook"] = _configure_page
    base = server.base_url.rstrip("/")
    server.web_app.add_handlers(".*$", [(base + path, handler) for path, handler in ROUTES.items()])
    save_settings_atomically()
    _trust_settings_schemas()
    _count_edits(server, activity)
    _count_typing_in_terminals(activity)

    warnings = TerminalWarnings()

    def warn_terminals() -> None:
        if ssh.connections and activity.terminals:
            warnings.give(activity.terminals, tabs.status())

    def sample() -> None:
        ssh.sample()
        activity.sample()
        facts = {"port": server.port, "last_active": activity.last_active, "sampled_at": activity.sampled_at}
        control.publish("server", facts)
        tabs.broadcast_status()
        warn_terminals()

    async def stop() -> None:
        if not tabs.stopping:
            await tabs.save_all()
            warn_terminals()
            await write_all(server, now=True)
            server.stop()

    def begin() -> None:
        guard_pages(server)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, server.io_loop.add_callback, stop)
        PeriodicCallback(sample, SAMPLE_SECONDS * 1000).start()
        PeriodicCallback(lambda: write_all(server), SAMPLE_SECONDS * 1000).start()
        # Jupyter opens its port in a callback that is queued after this one.
        server.io_loop.add_callback(sample)

    server.io_loop.add_callback(begin)


def _configure_page(handler: RequestHandler, page_config: dict[str, Any]) -> dict[str, Any]:
    left_out = installed_extensions.left_out()
    extensions = [each for each in page_config["federated_extensions"] if each["name"] not in left_out]
    modules = (control.path("toolkit") / installed_extensions.FOLDER / "podbay/static").glob("*.js")
    noted = {
        "federated_extensions": extensions,
        "podbayExtensions": installed_extensions.usable(),
        "podbayModules": [each.name for each in modules if each.name != "container.js"],
    }
    return use_gateway_copy(handler, page_config | noted)


def _trust_settings_schemas() -> None:
    """Keep Lab from checking each plugin's schema at every page. Settings are still checked against them."""
    trusting = validators.extend(settings_utils.Validator)
    trusting.check_schema = lambda schema: None
    settings_utils.Validator = trusting


def _count_edits(server: ServerApp, activity: Activity) -> None:
    async def listener(logger: Any, schema_id: str, data: dict[str, Any]) -> None:
        if data.get("action") != "get":
            activity.touch()

    server.event_logger.add_listener(schema_id=CONTENTS_EVENTS, listener=listener)


def _count_typing_in_terminals(activity: Activity) -> None:
    """Count input to a terminal as activity.

    Jupyter's own stamp also moves on output, which a forgotten `top` makes for ever.
    """
    from jupyter_server_terminals.handlers import TermSocket

    deliver = TermSocket.on_message

    async def on_message(socket: TermSocket, message: str) -> None:
        if "stdin" in message[:12]:
            activity.touch()
        await deliver(socket, message)

    TermSocket.on_message = on_message
