"""Sandboxes as Docker containers."""

import math
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound

from workspaces.agent.background import in_background
from workspaces.agent.channel.files import FileChannel
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.host_folder import HostIdentity
from workspaces.agent.runtimes import claims, mounts
from workspaces.agent.runtimes.base import Observation, Runtime, RuntimeTraits, Sandbox, SandboxState
from workspaces.agent.runtimes.docker import mount_helper, team_network, trial, writable_root
from workspaces.agent.runtimes.docker.container_options import (
    JUPYTER_PORT,
    ContainerOptions,
    changeable_limits,
)
from workspaces.agent.runtimes.docker.engine import Engine, label_filter, labels
from workspaces.agent.runtimes.docker.mount_helper import MountHelper
from workspaces.agent.runtimes.docker.network import SandboxNetwork
from workspaces.agent.runtimes.docker.parent_cgroup import ParentCgroup
from workspaces.agent.runtimes.write_meter import WriteMeter, Writes
from workspaces.agent.volumes.base import SessionVolumes
from workspaces.filesystem import DiskUsage
from workspaces.protocol.sandbox import SandboxPaths

REMOVAL_SECONDS = 10
KILLED_EXIT_CODE = 128 + signal.SIGKILL


class DockerRuntime(Runtime):
    """Runs each sandbox as a container, on a network of this host's own."""

    def __init__(self, config: HostConfig, engine: Engine, channel: FileChannel) -> None:
        self._config = config
        self._engine = engine
        self._channel = channel
        self._network = SandboxNetwork(config, engine)
        self._options = ContainerOptions(config, engine)
        self._parent_cgroup = ParentCgroup(config, self._options)
        self._write_meter = WriteMeter()
        self._may_mount = claims.may_mount()
        self._mounter = claims.Mounter()
        self._mount_helpers: dict[str, MountHelper] = {}
        self.isolates_network = True
        self.traits = RuntimeTraits(
            isolation="docker",
            capacity=self._options.capacity,
            listen_address="0.0.0.0",
            listen_port=JUPYTER_PORT,
            maps_ports=True,
            has_cgroup=True,
            has_networks=True,
            can_claim=not engine.uses_selinux,
            roots_folder=_roots_folder(engine),
        )

    def paths(self, sandbox: Sandbox) -> SandboxPaths:
        return mounts.mounted_paths(sandbox)

    def start(self, sandbox: Sandbox, variables: dict[str, str]) -> None:
        with self._engine.api() as api:
            found = _inspect(api, sandbox.id)
            if found is None:
                self._create(api, sandbox, variables)
            if found is None or found["State"]["Status"] == "created":
                if sandbox.team:
                    team_network.join(api, _name(sandbox.id), sandbox.team, self._config.host_dir)
                if sandbox.image.custom:
                    writable_root.open_folders(api, _name(sandbox.id), sandbox.image.custom.folders)
                api.start(_name(sandbox.id))
            if sandbox.image.has_apt and sandbox.volumes:
                mode = writable_root.top_mode(self._engine, gid=self._config.sandbox_owner[1])
                writable_root.open_top(api, _name(sandbox.id), self._channel.folder(sandbox.id).control, mode)

    def observe(self, sandbox_id: str) -> Observation:
        with self._engine.api() as api:
            found = _inspect(api, sandbox_id)
            if found is None or found["State"]["Status"] in ("removing", "dead"):
                return Observation(SandboxState.ABSENT)
            if found["State"]["Running"]:
                published = found["NetworkSettings"]["Ports"].get(f"{JUPYTER_PORT}/tcp")
                port = int(published[0]["HostPort"]) if published else None
                return Observation(SandboxState.RUNNING, port=port, address=team_network.address_of(found))
            output = b""
            with suppress(APIError):
                output = api.logs(_name(sandbox_id), tail=40)
            out_of_memory = found["State"]["OOMKilled"] and found["State"]["ExitCode"] == KILLED_EXIT_CODE
            return Observation(
                SandboxState.EXITED, out_of_memory=out_of_memory, output=output.decode(errors="replace")
            )

    def stop(self, sandbox_id: str, grace_seconds: float) -> None:
        with self._engine.api() as api:
            found = _inspect(api, sandbox_id)
            if helper := self._mount_helpers.pop(sandbox_id, None):
                helper.close()
            if not self._may_mount:
                mount_helper.remove_all(api, _name(sandbox_id))
            with suppress(APIError):  # gone, or on its way out: the look below decides
                api.stop(_name(sandbox_id), timeout=math.ceil(grace_seconds))
            with suppress(APIError):
                api.remove_container(_name(sandbox_id), force=True, v=True)
            limit = time.monotonic() + REMOVAL_SECONDS
            while _inspect(api, sandbox_id):
                if time.monotonic() > limit:
                    raise RuntimeUnavailable(
                        f"Docker does not remove {_name(sandbox_id)}. Check the engine's log."
                    )
                time.sleep(0.05)
            if found:
                team_network.remove_if_empty(api, found)
        self._write_meter.forget(sandbox_id)

    def sandbox_ids(self, identity: HostIdentity) -> set[str]:
        with self._engine.api() as api:
            found = api.containers(all=True, filters=label_filter(identity))
        return {each["Labels"]["podbay.sandbox"] for each in found if "podbay.sandbox" in each["Labels"]}

    def maintain(self, identity: HostIdentity, protected_urls: list[str]) -> list[str]:
        result = trial.run(self._config, self._engine, lambda line: None)
        notices = [*self._network.maintain(identity, protected_urls), *map(str, result.shortfalls)]
        if result.obstacle:
            notices.append(
                f"Sessions may not start, because {result.obstacle.text}. {result.obstacle.remedy}"
            )
        self.isolates_network = self._network.has_rules and trial.NOT_ISOLATED not in result.shortfalls
        with self._engine.api() as api:
            return [*notices, *self._parent_cgroup.maintain(api)]

    def tear_down(self, identity: HostIdentity) -> None:
        self._network.remove(identity)

    def measure_writes(self, sandbox_id: str) -> Writes | None:
        return self._write_meter.measure(sandbox_id)

    def measure_root(self, sandbox_id: str) -> DiskUsage:
        with self._engine.api() as api, suppress(NotFound):
            return writable_root.measure(api, _name(sandbox_id))
        return DiskUsage(0, 0)

    def placeholder_volumes(self, sandbox_id: str) -> SessionVolumes:
        return claims.placeholder_volumes(self._channel.folder(sandbox_id))

    def prepare_claim(self, sandbox: Sandbox) -> None:
        if self._may_mount:
            self._mounter.prepare()
        else:
            self._mount_helpers[sandbox.id] = self._start_mount_helper(sandbox)

    def claim(self, sandbox: Sandbox) -> None:
        if not self.traits.can_claim:
            raise HostError("Under SELinux the engine labels folders only as it creates a container")
        mounting = in_background(lambda: self._mount_volumes(sandbox))
        with self._engine.api() as api:
            api.update_container(_name(sandbox.id), **changeable_limits(sandbox.cores, sandbox.memory_bytes))
        mounting.result()

    def _mount_volumes(self, sandbox: Sandbox) -> None:
        if self._may_mount:
            with self._engine.api() as api:
                first_pid = api.inspect_container(_name(sandbox.id))["State"]["Pid"]
            self._mounter.mount_volumes(first_pid, sandbox)
        else:
            helper = self._mount_helpers.pop(sandbox.id, None) or self._start_mount_helper(sandbox)
            helper.mount_volumes(sandbox)

    def _start_mount_helper(self, sandbox: Sandbox) -> MountHelper:
        folders = [self._config.storage_dir, self._channel.folder(sandbox.id).root]
        with self._engine.api() as api:
            return MountHelper(api, _name(sandbox.id), sandbox.image.reference, folders)

    def _create(self, api: docker.APIClient, sandbox: Sandbox, variables: dict[str, str]) -> None:
        network = self._network.ensure(sandbox.identity)
        mounted = mounts.sandbox_mounts(sandbox, self._channel.folder(sandbox.id))
        mounted += mounts.image_mounts(sandbox.image)
        options = self._options.for_sandbox(mounted, network, sandbox.cores, sandbox.memory_bytes)
        api.create_container(
            sandbox.image.reference,
            name=_name(sandbox.id),
            entrypoint=sandbox.first_process(self.paths(sandbox)),
            environment=variables,
            user="{}:{}".format(*self._config.sandbox_owner),
            hostname="podbay",
            working_dir="/",
            ports=[JUPYTER_PORT],
            labels={
                **labels(sandbox.identity),
                "podbay.sandbox": sandbox.id,
                team_network.LABEL: sandbox.team,
            },
            host_config=api.create_host_config(**options),
            use_config_proxy=False,
            stop_signal="SIGTERM",  # whatever a custom image says
            healthcheck={"test": ["NONE"]},
        )


def _roots_folder(engine: Engine) -> Path:
    """Find a folder on the engine's disk. An agent in a container has only its own root there."""
    folder = Path(engine.info().get("DockerRootDir") or "/")
    return folder if os.path.exists(folder) else Path("/")


def _name(sandbox_id: str) -> str:
    return f"podbay-{sandbox_id}"


def _inspect(api: docker.APIClient, sandbox_id: str) -> dict[str, Any] | None:
    try:
        return api.inspect_container(_name(sandbox_id))
    except NotFound:
        return None
