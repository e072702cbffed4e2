"""The parts of a host, and how a sandbox is put together from them."""

import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from workspaces import plaintext
from workspaces.agent.background import in_background
from workspaces.agent.config import HostConfig
from workspaces.agent.devices.base import DeviceHealth, SimulatedPod
from workspaces.agent.errors import SetupError
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.images.build_queue import Builder, Built
from workspaces.agent.images.cache import copy_source
from workspaces.agent.runtimes.base import PROCESS_LIMIT, Identity, Image, Runtime, Sandbox
from workspaces.agent.sessions import sources, variables
from workspaces.agent.volumes import homes
from workspaces.agent.volumes.folders import StoragePool
from workspaces.agent.volumes.free_space import DiskSpace
from workspaces.agent.volumes.public_folders import PublicFolders
from workspaces.paths import bundled
from workspaces.protocol import WORKING_FOLDERS, Command, SessionSpec, Source
from workspaces.wording import overcommit_note

BARE_MEMORY_BYTES = 512 * 2**20


def new_sandbox_id() -> str:
    return secrets.token_hex(16)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def _words(command: Command, image: Image) -> list[str]:
    """As in Kubernetes: `command` replaces the image's entry point, and either replaces its arguments."""
    if command.command or not image.custom:
        return [*command.command, *command.args]
    return [*image.custom.entrypoint, *(command.args or image.custom.command)]


@dataclass
class Machine:
    config: HostConfig
    runtime: Runtime
    folder: HostFolder
    storage: StoragePool
    disks: DiskSpace
    devices: DeviceHealth
    builder: Builder
    identity: Identity | None  # known from the first orders on
    news: Callable[[], None]  # wakes the reconcile loop

    @classmethod
    def of(cls, config: HostConfig, runtime: Runtime, news: Callable[[], None]) -> "Machine":
        folder = HostFolder(config.host_dir)
        devices = DeviceHealth(SimulatedPod(config.host_ipus, config.host_dir / "faults"))
        builder = Builder(runtime, news)
        disks = DiskSpace(config)  # first, as it makes room on a disk that is full
        storage = StoragePool(config)
        return cls(config, runtime, folder, storage, disks, devices, builder, folder.identity(), news)

    @property
    def overcommit_note(self) -> str:
        return overcommit_note(self.config.memory_bytes, self.runtime.capacity.memory_bytes)

    def session_sandbox(
        self, sandbox_id: str, built: Built, spec: SessionSpec, public: PublicFolders
    ) -> Sandbox:
        sandbox = replace(
            self.bare_sandbox(sandbox_id, built),
            workspace=self.storage.workspace(spec.workspace_id, spec.home.user),
            project=self.storage.project(spec.project_id),
            public=public,
            is_job=spec.workload.kind == "job",
            cores=spec.cores,
            memory_bytes=spec.memory_bytes,
        )
        grant = self.devices.driver.grant(spec.partition, self.runtime.layout(sandbox))
        return replace(sandbox, device_mounts=grant.mounts)

    def bare_sandbox(self, sandbox_id: str, built: Built) -> Sandbox:
        """One with no workspace and no IPUs."""
        assert self.identity
        mailbox = self.folder.mailbox(sandbox_id)
        return Sandbox(
            sandbox_id, self.identity, built.image, built.toolkit, mailbox, None, 1, BARE_MEMORY_BYTES
        )

    def furnish(self, sandbox: Sandbox, *, deadline: float, token: str = "", only_run: str = "") -> None:
        """Write what is fixed at creation. It runs Jupyter, a job, or else the module `only_run`."""
        layout = self.runtime.layout(sandbox)

        def run(module: str) -> list[str]:
            return [str(layout.toolkit / "bin/python"), "-I", "-m", f"podbay_toolkit.{module}"]

        sandbox.mailbox.create(self.config.sandbox_owner, layout.home)
        sandbox.mailbox.set_deadline(deadline)
        if not plaintext.is_loopback(self.config.host_address):
            sandbox.mailbox.set_up_tls()
        facts = {
            "id": sandbox.id,
            "token": token,
            "command": run(only_run or ("job" if sandbox.is_job else "server")),
            "setup_command": None if only_run else run("setup"),
            "image_python": sandbox.image.python,
            "custom_site_packages": sandbox.image.custom and sandbox.image.custom.site_packages,
            "image_variables": variables.user_variables(layout, sandbox.image, self.config),
            "listen_address": self.runtime.listen[0],
            "listen_port": self.runtime.listen[1],
            "has_cgroup": self.runtime.isolation == "docker",
            "paths": asdict(layout),
        }
        sandbox.mailbox.tell("sandbox", facts)

    def make_folders(self, sandbox: Sandbox) -> None:
        assert sandbox.workspace and sandbox.project
        owner = self.config.sandbox_owner
        sandbox.workspace.create(owner, with_outputs=sandbox.is_job)
        homes.offer_shared_folders(sandbox.workspace, owner, as_links=self.runtime.isolation == "none")
        sandbox.project.create(owner)

    def assign(self, sandbox: Sandbox, session_id: str, spec: SessionSpec, *, running: bool) -> None:
        """Give a sandbox its session: before its launch, or from the warm pool."""
        assert sandbox.workspace
        if spec.workload.kind == "job" and spec.workload.command.fresh:
            sandbox.workspace.clear(WORKING_FOLDERS)
        homes.hand_over_common_home(sandbox.workspace, spec.home)
        self.make_folders(sandbox)
        claiming = in_background(lambda: self.runtime.claim(sandbox)) if running else None
        sandbox.mailbox.set_up_git(self.runtime.layout(sandbox).toolkit, spec.author, spec.git_credentials)
        if sandbox.image.custom:
            copy_source(bundled("images") / "ipusim", sandbox.mailbox.control / "ipusim")
        facts = self._session_facts(sandbox, session_id, spec)
        if claiming:
            claiming.result()
        sandbox.mailbox.assign("session", facts)

    def _session_facts(self, sandbox: Sandbox, session_id: str, spec: SessionSpec) -> dict[str, Any]:
        assert sandbox.workspace
        layout = self.runtime.layout(sandbox)
        source, problem = sources.Staged(), ""
        try:
            if not sandbox.workspace.is_filled:
                source = self.stage(sandbox, spec.source)
        except SetupError as error:
            if spec.workload.kind != "files":
                raise
            problem = str(error)
        command = spec.workload.command if spec.workload.kind == "job" else None
        return {
            "id": session_id,
            "source": asdict(source),
            "source_problem": problem,
            "requirements_file": spec.requirements_file,
            "pip_packages": spec.pip_packages,
            "environment_epoch": spec.environment_epoch,
            "files_only": spec.workload.kind == "files",
            "job": command and {"command": _words(command, sandbox.image), "folder": command.working_dir},
            "interface": None if spec.workload.kind == "job" else spec.workload.interface,
            "ipu_count": spec.partition.count,
            "memory_limit_bytes": spec.memory_bytes,
            # The limit counts by uid, so it spares the neighbours only within a user namespace.
            "process_limit": PROCESS_LIMIT if self.runtime.isolation == "bubblewrap" else None,
            "folders": [
                *variables.lasting_folders(layout).values(),
                layout.run / "ipusim",
                *[layout.outputs / "checkpoints"] * sandbox.is_job,
            ],
            "environment": variables.user_variables(layout, sandbox.image, self.config)
            | variables.thread_counts(spec.cores)
            | (variables.job_variables(layout) if command else variables.jupyter_variables(sandbox.id))
            | spec.secrets
            | spec.environment
            | (command.environment if command else {})
            | self.devices.driver.grant(spec.partition, layout).variables
            | {"PODBAY_SECRET_NAMES": " ".join(spec.secrets)},
        }

    def stage(self, sandbox: Sandbox, source: Source) -> sources.Staged:
        return sources.stage(
            source,
            toolkit=sandbox.toolkit,
            on_host=sandbox.mailbox.control / "source",
            inside=self.runtime.layout(sandbox).control / "source",
            allow_folders=self.config.host_local_repositories,
        )

    def launch(self, sandbox: Sandbox) -> None:
        self.runtime.start(sandbox, variables.server_variables(sandbox.id, self.runtime.layout(sandbox)))
