"""Starts each kernel with the session's variables, and with `python` as the workspace's own."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.provisioning import KernelProvisionerBase, LocalProvisioner
from jupyter_server.services.kernels.kernelmanager import ServerKernelManager

from podbay_toolkit import enter
from podbay_toolkit.server import installed_extensions, places, spare_process
from podbay_toolkit.server.outputs.backlog import BoundedKernels
from podbay_toolkit.server.outputs.connection import recorders

RECONNECT_MILLISECONDS = 10  # ZeroMQ's own 100 would be waited out at every kernel's start
# The server listens to a kernel on several sockets, and each would queue a copy of 1,000 messages of any
# size. What it has not yet read then waits in the kernel, where there is one copy.
MAX_UNREAD_MESSAGES = 4


class SessionProvisioner(LocalProvisioner):
    """Hands a launch to the spare kernel if it can, and otherwise starts a kernel through `enter`."""

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> KernelConnectionInfo:
        command = ["python" if cmd[0] == sys.executable else cmd[0], *cmd[1:]]
        cwd = str(kwargs.get("cwd") or os.getcwd())
        if spare := spare_process.launch(command, dict(kwargs["env"]), cwd):
            self.process, self.pid, self.pgid, self.cwd = spare, spare.pid, spare.pid, cwd
            return self.connection_info
        return await super().launch_kernel([*enter.prefix(), *command], **kwargs)


class SessionKernelManager(ServerKernelManager):
    """Manages a kernel with that provisioner, and keeps its state right through a start and a restart."""

    provisioner: KernelProvisionerBase | None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Jupyter sets these a moment after it lists the kernel, and a listing in between would fail.
        self.last_activity, self.execution_state = datetime.now(UTC), "starting"

    async def start_kernel(self, *args: Any, **kwargs: Any) -> None:
        self.context.setsockopt(zmq.RECONNECT_IVL, RECONNECT_MILLISECONDS)
        self.context.setsockopt(zmq.RCVHWM, MAX_UNREAD_MESSAGES)
        if self.provisioner is None:
            self.provisioner = SessionProvisioner(
                kernel_id=kwargs.get("kernel_id"), kernel_spec=self.kernel_spec, parent=self
            )
        await super().start_kernel(*args, **kwargs)

    async def restart_kernel(self, *args: Any, **kwargs: Any) -> None:
        self.execution_state = "starting"  # one that died in a cell would otherwise stay busy for ever
        if recorder := recorders.get(self.kernel_id):
            recorder.end_all()
        await super().restart_kernel(*args, **kwargs)


class SessionKernels(BoundedKernels):
    """Starts a notebook's kernel in its folder, in whichever place that is."""

    def cwd_for_path(self, path: str, **kwargs: Any) -> str:
        file = Path(places.locate(path))
        return str(next(folder for folder in (file, *file.parents) if folder.is_dir()))


class WorkspaceKernelSpecs(KernelSpecManager):
    """Also finds the kernels that the workspace has installed, such as R's. `python3` stays the toolkit's."""

    def _kernel_dirs_default(self) -> list[str]:
        own = [str(prefix / "share/jupyter/kernels") for prefix in installed_extensions.workspace_prefixes()]
        return [*super()._kernel_dirs_default(), *own]
