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

from workspaces.agent.channel.files import FileChannel
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.host_folder import HostIdentity
from workspaces.agent.runtimes import capacity, claims, mounts
from workspaces.agent.runtimes.base import (
    PROCESS_LIMIT,
    Observation,
    Runtime,
    RuntimeTraits,
    Sandbox,
    SandboxState,
)
from workspaces.agent.runtimes.process import bubblewrap
from workspaces.agent.runtimes.process.sandbox_user import SandboxUser
from workspaces.agent.runtimes.process.totals import ProcessTotals
from workspaces.agent.runtimes.write_meter import WriteMeter, Writes
from workspaces.agent.volumes.base import SessionVolumes
from workspaces.filesystem import DISK_FULL_ERRORS
from workspaces.protocol.sandbox import SandboxPaths

MAX_OUTPUT_BYTES = 10 * 2**20
KILL_SECONDS = 10


class ProcessRuntime(Runtime):
    """Runs each sandbox as a child process. It is found again by its name, so no pid file can go stale."""

    def __init__(
        self,
        config: HostConfig,
        channel: FileChannel,
        user: SandboxUser,
        bwrap: Path | None,
        notices: list[str],
    ) -> None:
        """With no `bwrap`, sandboxes are plain processes. `maintain` passes `notices` on to the operator."""
        self._config = config
        self._channel = channel
        self._user = user
        self._bwrap = bwrap
        self._mounter = claims.Mounter()
        self._notices = notices
        self._known: dict[str, psutil.Process] = {}
        self._totals: threading.Thread | None = None
        self._write_meter = WriteMeter()
        self.traits = RuntimeTraits(
            isolation="bubblewrap" if bwrap else "none",
            capacity=capacity.of_agent(config),
            listen_address=config.host_address,
            can_mount=bwrap is not None,
            can_claim=bwrap is not None,
            # The limit counts by uid, so it spares the neighbours only within a user namespace.
            process_limit=PROCESS_LIMIT if bwrap else None,
        )

    def paths(self, sandbox: Sandbox) -> SandboxPaths:
        if self._bwrap:
            return mounts.mounted_paths(sandbox)
        volumes, own = sandbox.volumes, _short_path(sandbox.id)
        tmp = own / "tmp"  # which also stands in for the volumes of a sandbox that has none
        state = volumes.workspace.state if volumes else tmp
        return SandboxPaths(
            venv=state / "environments" / sandbox.image.environment_name,
            toolkit=sandbox.toolkit,
            control=self._channel.folder(sandbox.id).control,
            state=state,
            run=own / "run",
            tmp=tmp,
            notebooks=volumes.workspace.notebooks if volumes else tmp,
            home=volumes.workspace.home if volumes else tmp,
            outputs=volumes.workspace.outputs if volumes else tmp,
            storage=volumes.project.storage if volumes else tmp,
            executables=volumes.executables if volumes else tmp,
            environment_cache=None,  # an environment holds its own path, which here is no other's
            datasets=sandbox.public.datasets,
            precompiled=sandbox.public.precompiled,
        )

    def start(self, sandbox: Sandbox, variables: dict[str, str]) -> None:
        folder = self._channel.folder(sandbox.id)
        launched = folder.root / "launched"
        if launched.exists() or self._find(sandbox.id):
            return
        try:
            if not self._bwrap:
                _short_path(sandbox.id).unlink(missing_ok=True)
                _short_path(sandbox.id).symlink_to(folder.root)
            with self._output(sandbox.id).open("ab") as output:
                process = subprocess.Popen(
                    self._command(sandbox),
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
            if error.errno in DISK_FULL_ERRORS:
                raise
            raise HostError(
                f"A sandbox could not be started: {error}. Run `podbay doctor` on the host."
            ) from error
        self._known[sandbox.id] = psutil.Process(process.pid)
        threading.Thread(target=process.wait, daemon=True).start()
        launched.touch()

    def observe(self, sandbox_id: str) -> Observation:
        output = self._output(sandbox_id)
        if self._find(sandbox_id):
            with suppress(OSError):
                if output.stat().st_size > MAX_OUTPUT_BYTES:
                    os.truncate(output, 0)
            return Observation(SandboxState.RUNNING)
        try:
            return Observation(
                SandboxState.EXITED, output=output.read_bytes()[-4000:].decode(errors="replace")
            )
        except FileNotFoundError:
            return Observation(SandboxState.ABSENT)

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
        self._write_meter.forget(sandbox_id)
        _short_path(sandbox_id).unlink(missing_ok=True)
        self._output(sandbox_id).unlink(missing_ok=True)

    def sandbox_ids(self, identity: HostIdentity) -> set[str]:
        ours = f"{identity.installation}/{identity.host}/"
        names = {name.removeprefix(ours) for name, _ in self._first_processes() if name.startswith(ours)}
        return {name for name in names if name.isalnum()}

    def maintain(self, identity: HostIdentity, protected_urls: list[str]) -> list[str]:
        if self._totals is None:
            totals = ProcessTotals(self.traits.capacity, self._known.copy, self._channel.announce_memory_kill)
            self._totals = threading.Thread(target=totals.enforce_forever, daemon=True)
            self._totals.start()
        return self._notices

    def tear_down(self, identity: HostIdentity) -> None:
        """Do nothing, as process sandboxes share nothing."""

    def measure_writes(self, sandbox_id: str) -> Writes | None:
        return self._write_meter.measure(sandbox_id)

    def placeholder_volumes(self, sandbox_id: str) -> SessionVolumes:
        return claims.placeholder_volumes(self._channel.folder(sandbox_id))

    def prepare_claim(self, sandbox: Sandbox) -> None:
        self._mounter.prepare()

    def claim(self, sandbox: Sandbox) -> None:
        """Mount the volumes. The memory limit comes with the session, as the sandbox keeps it itself."""
        bwrap = self._find(sandbox.id)
        try:
            [first] = bwrap.children() if bwrap else []
        except (psutil.Error, ValueError):
            raise RuntimeUnavailable("The unused sandbox has ended") from None
        flags = claims.MS_NOSUID | claims.MS_NODEV  # as bubblewrap does
        self._mounter.mount_volumes(first.pid, sandbox, flags)

    def _command(self, sandbox: Sandbox) -> list[str]:
        totals = self.traits.capacity
        # Linux counts by uid, so this limits all sandboxes together, and not the agent.
        limit = [shutil.which("prlimit") or "/usr/bin/prlimit", f"--nproc={totals.processes}", "--"]
        confinement = []
        if self._bwrap:
            folder = self._channel.folder(sandbox.id)
            mounted = mounts.sandbox_mounts(sandbox, folder)
            confinement = bubblewrap.command(
                self._bwrap, sandbox.image, folder.top, mounted, totals.shared_memory_bytes
            )
        return [*self._user.prefix, *limit, *confinement, *sandbox.first_process(self.paths(sandbox))]

    def _output(self, sandbox_id: str) -> Path:
        return self._channel.folder(sandbox_id).root / "output.log"

    def _find(self, sandbox_id: str) -> psutil.Process | None:
        """Find the outermost process of a sandbox."""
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
        """Find a sandbox's processes.

        With no namespace, one that outlived the first is known by its variables.
        """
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


def _short_path(sandbox_id: str) -> Path:
    """Name a link to the sandbox's folder. The path of a Unix socket, such as a kernel's, holds 107 bytes."""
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
