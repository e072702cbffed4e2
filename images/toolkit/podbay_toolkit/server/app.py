"""Starts Jupyter. It reads no configuration of the user's, so nothing that they install can break it."""

import gc
import os
import sys

from jupyter_server.serverapp import ServerApp
from traitlets.config import Config

from podbay_toolkit import control, enter
from podbay_toolkit.server import installed_extensions

MAX_MESSAGE_BYTES = 256 * 2**20
NOT_LISTED = [".git", ".ipynb_checkpoints", ".podbay-*", ".DS_Store", "__pycache__", "*.py[co]", "*~"]
KERNEL_STOP_SECONDS = 8  # half of it to exit by itself, which flushes its open files, then SIGTERM


def configuration() -> Config:
    """Give all of Jupyter's settings, from the sandbox's spec."""
    sandbox, toolkit = control.sandbox(), control.path("toolkit")
    config = Config()
    config.ServerApp.update(
        ip=sandbox["listen_address"],
        port=sandbox["listen_port"],
        port_retries=0,
        base_url=f"/s/{sandbox['id']}/",
        root_dir=str(control.path("notebooks")),
        allow_remote_access=True,  # the gateway passes the browser's Host through
        trust_xheaders=True,
        open_browser=False,
        quit_button=False,
        log_level="WARN",
        # jupyterlab-git compares notebooks by itself, without nbdime's own pages.
        jpserver_extensions={"podbay_toolkit.server.extension": True, "nbdime": False},
        kernel_websocket_connection_class="podbay_toolkit.server.outputs.connection.WatchedConnection",
        kernel_manager_class="podbay_toolkit.server.kernels.SessionKernels",
        kernel_spec_manager_class="podbay_toolkit.server.kernels.WorkspaceKernelSpecs",
        contents_manager_class="podbay_toolkit.server.contents.WorkspaceContents",
        tornado_settings={"websocket_max_message_size": MAX_MESSAGE_BYTES},
        terminado_settings={
            "shell_command": [*enter.prefix(), "bash", "--rcfile", str(toolkit / "etc/podbay/bashrc")]
        },
    )
    if (key := control.control_dir() / "tls.key").exists():  # the gateway comes over a network
        config.ServerApp.update(certfile=str(key.with_suffix(".crt")), keyfile=str(key))
    config.IdentityProvider.token = sandbox["token"]
    config.FileContentsManager.update(delete_to_trash=False, always_delete_dir=True)  # deleting frees space
    config.ContentsManager.update(allow_hidden=True, hide_globs=NOT_LISTED)
    config.FileContentsManager.files_handler_class = "podbay_toolkit.server.files.FileHandler"
    config.MappingKernelManager.kernel_manager_class = "podbay_toolkit.server.kernels.SessionKernelManager"
    # Sockets in the sandbox's own folder: ports could be reached by neighbours that share the network.
    config.KernelManager.update(transport="ipc", shutdown_wait_time=KERNEL_STOP_SECONDS)
    config.ServerProxy.servers = {
        "tensorboard": {
            "command": [sys.executable, "-I", "-m", "podbay_toolkit.tensorboard", "{port}"],
            "timeout": 120,
            "new_browser_tab": False,
            "launcher_entry": {"title": "TensorBoard", "category": "Other"},
        }
    }
    prefixes = [toolkit, *installed_extensions.workspace_prefixes()]  # of two with one name, the first wins
    extensions = [str(prefix / installed_extensions.FOLDER) for prefix in prefixes]
    for front_end in (config.LabApp, config.JupyterNotebookApp):
        front_end.labextensions_path = extensions
    config.LabApp.update(
        extension_manager="readonly",
        news_url=None,
        check_for_updates_class="jupyterlab.NeverCheckForUpdate",
    )
    return config


def main() -> None:
    """Run Jupyter until it is stopped."""
    server = ServerApp.instance(config=configuration())
    server.no_browser_open_file = True  # on a full disk, failing to write it would end the server
    server.initialize(argv=[])
    gc.freeze()
    gc.enable()
    server.start()
    os._exit(0)  # everything is closed by now, and Python's own tidying only delays the stop
