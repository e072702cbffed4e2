"""Sandboxes as Docker containers."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound

from workspaces.agent.background import in_background
from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.images import dockerfiles, pruning
from workspaces.agent.images.cache import Log
from workspaces.agent.runtimes import claims
from workspaces.agent.runtimes.base import SDK_MOUNT, Identity, Image, Layout, Observation, Sandbox, Seen
from workspaces.agent.runtimes.docker import parent_cgroup, trial
from workspaces.agent.runtimes.docker.container_options import (
    JUPYTER_PORT,
    ContainerOptions,
    changeable_limits,
)
from workspaces.agent.runtimes.docker.engine import Engine, label_filter, labels
from workspaces.agent.runtimes.docker.network import SandboxNetwork
from workspaces.agent.runtimes.docker.registry import Registry

REMOVAL_SECONDS = 10


class DockerRuntime:
    def __init__(self, config: HostConfig, engine: Engine) -> None:
        self.isolation: Isolation = "docker"
        self.listen = ("0.0.0.0", JUPYTER_PORT)
        self.can_claim = claims.may_mount()
        self._config = config
        self._engine = engine
        self._network = SandboxNetwork(config, engine)
        self._options = ContainerOptions(config, engine)
        self._registry = Registry(engine, self._options, config.sandbox_owner)
        self._has_set_totals = False
        self.capacity = self._options.capacity
        self.fenced = True

    def build_image(self, name: str, log: Log) -> Image:
        with self._engine.api() as api:
            return _own_image(api, name, dockerfiles.sdk_image(api, name, self._config.debian_mirror, log))

    def older_image(self, name: str, version: str) -> Image | None:
        with self._engine.api() as api, suppress(APIError):
            return _own_image(api, name, f"podbay/{name}:{version}")
        return None

    def pull_image(self, name: str, version: str, toolkit: Path, log: Log) -> Image:
        return self._registry.image(name, version, toolkit, log)

    def has_image(self, image: Image) -> bool:
        with self._engine.api() as api, suppress(NotFound):
            return api.inspect_image(image.reference)["Id"] == image.digest
        return False

    def prune_images(self, pinned: set[str]) -> None:
        with self._engine.api() as api:
            pruning.prune_images(api, pinned)

    def layout(self, sandbox: Sandbox) -> Layout:
        return sandbox.mounted_layout()

    def start(self, sandbox: Sandbox, variables: dict[str, str]) -> None:
        with self._engine.api() as api:
            found = _inspect(api, sandbox.id)
            if found is None:
                self._create(api, sandbox, variables)
            if found is None or found["State"]["Status"] == "created":
                api.start(_name(sandbox.id))

    def claim(self, sandbox: Sandbox) -> None:
        if self._engine.uses_selinux:
            raise HostError("Under SELinux the engine labels folders only as it creates a container")
        with self._engine.api() as api:
            pid = api.inspect_container(_name(sandbox.id))["State"]["Pid"]
            mounting = in_background(lambda: claims.mount_workspace(pid, sandbox))
            api.update_container(_name(sandbox.id), **changeable_limits(sandbox.cores, sandbox.memory_bytes))
        mounting.result()

    def observe(self, sandbox_id: str) -> Observation:
        with self._engine.api() as api:
            found = _inspect(api, sandbox_id)
            if found is None or found["State"]["Status"] in ("removing", "dead"):
                return Observation(Seen.ABSENT)
            if found["State"]["Running"]:
                published = found["NetworkSettings"]["Ports"].get(f"{JUPYTER_PORT}/tcp")
                return Observation(Seen.RUNNING, port=int(published[0]["HostPort"]) if published else None)
            output = b""
            with suppress(APIError):
                output = api.logs(_name(sandbox_id), tail=40)
            out_of_memory = found["State"]["OOMKilled"] and found["State"]["ExitCode"] == 137
            return Observation(
                Seen.EXITED, out_of_memory=out_of_memory, output=output.decode(errors="replace")
            )

    def stop(self, sandbox_id: str, grace_seconds: float) -> None:
        with self._engine.api() as api:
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

    def sandboxes(self, identity: Identity) -> set[str]:
        with self._engine.api() as api:
            found = api.containers(all=True, filters=label_filter(identity))
        return {each["Labels"]["podbay.sandbox"] for each in found if "podbay.sandbox" in each["Labels"]}

    def maintain(self, identity: Identity, protected_urls: list[str]) -> list[str]:
        verdict = trial.verdict(self._config, self._engine, lambda line: None)
        notices = [*self._network.maintain(identity, protected_urls), *map(str, verdict.shortfalls)]
        if verdict.obstacle:
            notices.append(
                f"Sessions may not start, because {verdict.obstacle.text}. {verdict.obstacle.remedy}"
            )
        self.fenced = self._network.has_rules and trial.NOT_APART not in verdict.shortfalls
        return [*notices, *self._limit_totals()]

    def release(self, identity: Identity) -> None:
        self._network.release(identity)

    def _limit_totals(self) -> list[str]:
        """Done again and again, since an empty cgroup may be removed, and its limits with it."""
        with self._engine.api() as api:
            try:
                parent_cgroup.set_limits(api, self._config, self._options)
                self._has_set_totals = True
            except HostError as error:
                if not self._has_set_totals:  # otherwise the cgroup is full, which shows that its limits hold
                    return [
                        f"The sandboxes' total memory and processes could not be limited ({error}). "
                        "Set PODBAY_HOST_MEMORY_GIB to what this machine can spare."
                    ]
        return []

    def _create(self, api: docker.APIClient, sandbox: Sandbox, variables: dict[str, str]) -> None:
        network = self._network.ensure(sandbox.identity)
        options = self._options.for_sandbox(sandbox.mounts(), network, sandbox.cores, sandbox.memory_bytes)
        api.create_container(
            sandbox.image.reference,
            name=_name(sandbox.id),
            entrypoint=sandbox.first_process(self.layout(sandbox)),
            environment=variables,
            user="{}:{}".format(*self._config.sandbox_owner),
            hostname="podbay",
            working_dir="/",
            ports=[JUPYTER_PORT],
            labels={**labels(sandbox.identity), "podbay.sandbox": sandbox.id},
            host_config=api.create_host_config(**options),
            use_config_proxy=False,
            stop_signal="SIGTERM",  # whatever a custom image says
            healthcheck={"test": ["NONE"]},
        )


def _own_image(api: docker.APIClient, name: str, tag: str) -> Image:
    digest, version = api.inspect_image(tag)["Id"], tag.partition(":")[2]
    return Image(name, tag, digest, version, prefix=Path(dockerfiles.PYTHON_PREFIX), sdk=SDK_MOUNT)


def _name(sandbox_id: str) -> str:
    return f"podbay-{sandbox_id}"


def _inspect(api: docker.APIClient, sandbox_id: str) -> dict[str, Any] | None:
    try:
        return api.inspect_container(_name(sandbox_id))
    except NotFound:
        return None
