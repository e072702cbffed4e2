"""Sandboxes as processes of the host: under bubblewrap, or plain where user namespaces are forbidden."""

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from workspaces.agent.channel.files import Mailbox
from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.errors import HostError, RuntimeUnavailable, SetupError
from workspaces.agent.images.cache import Log, finished_folder
from workspaces.agent.images.environments import SDK_DIR, image_folder, image_names
from workspaces.agent.runtimes import capacity, claims
from workspaces.agent.runtimes.base import SDK_MOUNT, Identity, Image, Layout, Observation, Sandbox, Seen
from workspaces.agent.runtimes.process import bubblewrap
from workspaces.agent.runtimes.process.sandbox_user import SandboxUser
from workspaces.agent.runtimes.process.totals import ProcessTotals

MAX_OUTPUT_BYTES = 10 * 2**20
KILL_SECONDS = 10


class ProcessRuntime:
    """A sandbox is found by the name on its first process's command line, so no pid file can go stale."""

    def __init__(self, config: HostConfig, user: SandboxUser, bwrap: Path | None, notices: list[str]) -> None:
        self.isolation: Isolation = "bubblewrap" if bwrap else "none"
        self.listen = (config.host_address, 0)
        self.can_claim = bwrap is not None
        self.capacity = capacity.of_agent(config)
        self.fenced = False
        self._config = config
        self._user = user
        self._bwrap = bwrap
        self._notices = notices
        self._known: dict[str, psutil.Process] = {}
        self._totals: threading.Thread | None = None

    def build_image(self, name: str, log: Log) -> Image:
        return self._image(name, image_folder(name, log))

    def older_image(self, name: str, version: str) -> Image | None:
        folder = finished_folder(name, version)
        return self._image(name, folder) if folder else None

    def pull_image(self, name: str, version: str, toolkit: Path, log: Log) -> Image:
        raise SetupError(
            f"The image {name} needs Docker, which this host does not use. "
            f"Choose one of: {', '.join(image_names())}."
        )

    def has_image(self, image: Image) -> bool:
        return image.prefix.is_dir() and _digest(image.prefix) == image.digest

    def prune_images(self, pinned: set[str]) -> None:
        """Its images are folders of the cache."""

    def layout(self, sandbox: Sandbox) -> Layout:
        if self._bwrap:
            return sandbox.mounted_layout()
        own, workspace, project = _short_path(sandbox.id), sandbox.workspace, sandbox.project
        state = workspace.state if workspace else own / "tmp"
        return Layout(
            venv=state / "environments" / sandbox.image.environment_name,
            toolkit=sandbox.toolkit,
            control=sandbox.mailbox.control,
            state=state,
            run=own / "run",
            tmp=own / "tmp",
            notebooks=workspace.notebooks if workspace else own / "tmp",
            home=workspace.home if workspace else own / "tmp",
            outputs=workspace.outputs if workspace else own / "tmp",
            storage=project.storage if project else own / "tmp",
            executables=project.executables if project else own / "tmp",
            datasets=sandbox.public.datasets,
            precompiled=sandbox.public.precompiled,
        )

    def start(self, sandbox: Sandbox, variables: dict[str, str]) -> None:
        launched = self._folder(sandbox.id) / "launched"
        if launched.exists() or self._find(sandbox.id):
            return
        command = sandbox.first_process(self.layout(sandbox))
        try:
            if self._bwrap:
                command = [
                    *bubblewrap.command(self._bwrap, sandbox, self.capacity.shared_memory_bytes),
                    *command,
                ]
            else:
                _short_path(sandbox.id).unlink(missing_ok=True)
                _short_path(sandbox.id).symlink_to(sandbox.mailbox.root)
            # Linux counts by uid, so this limits all sandboxes together, and not the agent.
            limit = [
                shutil.which("prlimit") or "/usr/bin/prlimit",
                f"--nproc={self.capacity.processes}",
                "--",
            ]
            with self._output(sandbox.id).open("ab") as output:
                process = subprocess.Popen(
                    [*self._user.prefix, *limit, *command],
                    env=variables,
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    umask=0o022,
                    **self._user.options,
                )
        except OSError as error:
            raise HostError(
                f"A sandbox could not be started: {error}. Run `podbay doctor` on the host."
            ) from error
        self._known[sandbox.id] = psutil.Process(process.pid)
        threading.Thread(target=process.wait, daemon=True).start()
        launched.touch()

    def claim(self, sandbox: Sandbox) -> None:
        """The memory limit comes with the session's facts, as the sandbox keeps it itself."""
        try:
            [first] = outermost.children() if (outermost := self._find(sandbox.id)) else []
        except (psutil.Error, ValueError):
            raise RuntimeUnavailable("The unused sandbox has ended") from None
        claims.mount_workspace(first.pid, sandbox, claims.NOSUID_NODEV)  # as bubblewrap mounts them

    def observe(self, sandbox_id: str) -> Observation:
        output = self._output(sandbox_id)
        if self._find(sandbox_id):
            with suppress(OSError):
                if output.stat().st_size > MAX_OUTPUT_BYTES:
                    os.truncate(output, 0)
            return Observation(Seen.RUNNING)
        try:
            return Observation(Seen.EXITED, output=output.read_bytes()[-4000:].decode(errors="replace"))
        except FileNotFoundError:
            return Observation(Seen.ABSENT)

    def stop(self, sandbox_id: str, grace_seconds: float) -> None:
        if outermost := self._find(sandbox_id):
            with suppress(psutil.Error):
                # bubblewrap passes no signal on, and would leave the sandbox running if it got one itself.
                wrapped = "bwrap" in outermost.name()
                for first in outermost.children() if wrapped else [outermost]:
                    first.terminate()
            _wait_until_gone([outermost], grace_seconds)
        limit = time.monotonic() + KILL_SECONDS
        while survivors := self._survivors(sandbox_id):
            if time.monotonic() > limit:
                raise RuntimeUnavailable(
                    f"Process {survivors[0].pid} of a sandbox does not die. Is a disk hung?"
                )
            for process in survivors:
                with suppress(psutil.Error):
                    process.kill()
            _wait_until_gone(survivors, 1)
        self._known.pop(sandbox_id, None)
        _short_path(sandbox_id).unlink(missing_ok=True)
        self._output(sandbox_id).unlink(missing_ok=True)

    def sandboxes(self, identity: Identity) -> set[str]:
        ours = f"{identity.installation}/{identity.host}/"
        names = {name.removeprefix(ours) for name, _ in self._first_processes() if name.startswith(ours)}
        return {name for name in names if name.isalnum()}

    def maintain(self, identity: Identity, protected_urls: list[str]) -> list[str]:
        if self._totals is None:
            totals = ProcessTotals(self.capacity, self._known.copy, self._announce_kill)
            self._totals = threading.Thread(target=totals.watch, daemon=True)
            self._totals.start()
        return self._notices

    def release(self, identity: Identity) -> None:
        """Process sandboxes share nothing."""

    def _announce_kill(self, sandbox_id: str) -> None:
        """So that the sandbox counts it as one for want of memory."""
        Mailbox(self._folder(sandbox_id)).tell("host_kill", {"at": time.time()})

    def _image(self, name: str, folder: Path) -> Image:
        sdk = SDK_MOUNT if self._bwrap else folder / SDK_DIR
        return Image(
            name, str(folder), _digest(folder), folder.name.rpartition("-")[2], prefix=folder, sdk=sdk
        )

    def _folder(self, sandbox_id: str) -> Path:
        return self._config.host_dir / "sandboxes" / sandbox_id

    def _output(self, sandbox_id: str) -> Path:
        return self._folder(sandbox_id) / "output.log"

    def _find(self, sandbox_id: str) -> psutil.Process | None:
        """The outermost process of the sandbox."""
        known = self._known.get(sandbox_id)
        if known and _alive(known):
            return known
        named = {
            process.pid: process
            for name, process in self._first_processes()
            if name.endswith(f"/{sandbox_id}")
        }
        for process in named.values():
            with suppress(psutil.Error):
                if process.ppid() not in named:
                    self._known[sandbox_id] = process
                    return process
        return None

    def _first_processes(self) -> Iterator[tuple[str, psutil.Process]]:
        for process in self._users_processes():
            with suppress(psutil.Error):
                command = process.cmdline()
                if command[-2:-1] == ["podbay_toolkit.init"]:
                    yield command[-1], process

    def _survivors(self, sandbox_id: str) -> list[psutil.Process]:
        """With no namespace to end, what outlived the first process is known by its variables."""
        found = []
        if outermost := self._find(sandbox_id):
            with suppress(psutil.Error):
                found += [*outermost.children(recursive=True), outermost]
        for process in self._users_processes():
            with suppress(psutil.Error):
                if process.environ().get("PODBAY_SANDBOX") == sandbox_id:
                    found.append(process)
        return [process for process in found if _alive(process)]

    def _users_processes(self) -> Iterator[psutil.Process]:
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.uids().real == self._config.sandbox_owner[0]:
                    yield process


def _digest(folder: Path) -> str:
    return str(folder.stat().st_ctime_ns)


def _short_path(sandbox_id: str) -> Path:
    """A link to the sandbox's folder. The path of a Unix socket, such as a kernel's, holds 107 bytes."""
    return Path(f"/tmp/podbay-{sandbox_id[:16]}")


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _wait_until_gone(processes: list[psutil.Process], seconds: float) -> None:
    limit = time.monotonic() + seconds
    while any(map(_alive, processes)) and time.monotonic() < limit:
        time.sleep(0.01)
