"""Picks the strongest runtime that the settings and the machine allow, with the parts that go with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from workspaces.agent.channel.base import SandboxChannel
from workspaces.agent.channel.files import FileChannel
from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.errors import Finding, HostError
from workspaces.agent.images.base import ImageStore
from workspaces.agent.images.cache import Log
from workspaces.agent.images.programs import find_program
from workspaces.agent.runtimes.base import Runtime
from workspaces.agent.runtimes.docker import trial
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.images import DockerImageStore
from workspaces.agent.runtimes.docker.runtime import DockerRuntime
from workspaces.agent.runtimes.folder_checks import check_folders
from workspaces.agent.runtimes.process import bubblewrap
from workspaces.agent.runtimes.process.images import FolderImageStore
from workspaces.agent.runtimes.process.runtime import ProcessRuntime
from workspaces.agent.runtimes.process.sandbox_user import sandbox_user
from workspaces.agent.volumes.base import VolumeStore
from workspaces.agent.volumes.local import LocalVolumeStore


@dataclass(frozen=True)
class RuntimeParts:
    """One implementation of each interface, which work together. The rest of the agent knows only these."""

    runtime: Runtime
    images: ImageStore
    volumes: VolumeStore
    channel: SandboxChannel


def choose_runtime(
    config: HostConfig, log: Log, in_use: Isolation | None = None, *, afresh: bool = False
) -> tuple[RuntimeParts, list[Finding]]:
    """Choose the runtime, and say what Docker's trial found wanting. `afresh` repeats a trial that passed.

    `in_use` is what live sandboxes run on. It wins: another runtime would take them for gone.
    """
    if config.kubernetes:
        return kubernetes_parts(config), []
    if in_use == "docker":
        return docker_parts(config, Engine()), []
    if in_use:
        return process_parts(config, log), []
    check_folders(config)
    if config.runtime == "process":
        return process_parts(config, log), []
    engine, findings = Engine(), []
    problem, remedy = engine.why_unusable(), "Mend that, or use the process runtime."
    if not problem:
        result = trial.run(config, engine, log, afresh=afresh)
        if not result.obstacle:
            return docker_parts(config, engine), result.shortfalls
        problem, remedy = result.obstacle.text, result.obstacle.remedy
        findings = [Finding("warning", f"Docker is not used, because {problem}.", remedy)]
    if config.runtime == "docker":
        raise HostError(f"The Docker runtime was asked for, but {problem}. {remedy}")
    if not findings:
        log(f"Using the process runtime, because {problem}")
    return process_parts(config, log, findings), findings


def docker_parts(config: HostConfig, engine: Engine) -> RuntimeParts:
    """Put the Docker runtime together."""
    channel = FileChannel(config)
    runtime = DockerRuntime(config, engine, channel)
    return RuntimeParts(runtime, DockerImageStore(config, engine), LocalVolumeStore(config), channel)


def kubernetes_parts(config: HostConfig) -> RuntimeParts:
    """Put the Kubernetes runtime together. It is imported only here, as its client costs memory."""
    from workspaces.agent.runtimes.kubernetes.channel import LinkedChannel
    from workspaces.agent.runtimes.kubernetes.cluster import Cluster
    from workspaces.agent.runtimes.kubernetes.images import RegistryImageStore
    from workspaces.agent.runtimes.kubernetes.links import LinkServer
    from workspaces.agent.runtimes.kubernetes.runtime import KubernetesRuntime
    from workspaces.agent.runtimes.kubernetes.volumes import ClaimVolumeStore

    cluster, links = Cluster(config), LinkServer(config)
    volumes, channel = ClaimVolumeStore(cluster, links), LinkedChannel(config, links)
    runtime = KubernetesRuntime(cluster, links, channel, volumes)
    return RuntimeParts(runtime, RegistryImageStore(cluster), volumes, channel)


def process_parts(config: HostConfig, log: Log, findings: Sequence[Finding] = ()) -> RuntimeParts:
    """Put the process runtime together, with bubblewrap if that works here. `findings` become its notices."""
    user = sandbox_user(config, log)
    bwrap = find_program("bwrap", log) if config.sandbox_user_namespaces else None
    problem = bubblewrap.why_unusable(bwrap, user) if bwrap else "PODBAY_SANDBOX_USER_NAMESPACES is false"
    notices = list(map(str, findings))
    if problem:
        log(f"Using plain processes, because {problem}")
        notices.append(
            f"Sessions are plain processes, because {problem}. They can read each other's files, so by "
            "default only administrators start them here. Docker, or user namespaces, would keep users apart."
        )
    channel = FileChannel(config)
    runtime = ProcessRuntime(config, channel, user, None if problem else bwrap, notices)
    images = FolderImageStore(config, can_mount=runtime.traits.can_mount)
    return RuntimeParts(runtime, images, LocalVolumeStore(config), channel)
