"""What a sandbox has mounted, for the runtimes that mount folders of the host."""

from pathlib import Path

from workspaces.agent.channel.files import SandboxFolder
from workspaces.agent.images.base import PYTHON_MOUNT, SDK_MOUNT, Image
from workspaces.agent.images.environments import SDK_DIR
from workspaces.agent.runtimes.base import Mount, Sandbox
from workspaces.agent.volumes import homes
from workspaces.agent.volumes.base import SessionVolumes
from workspaces.protocol.sandbox import ENVIRONMENT_CACHE, USER, SandboxPaths


def mounted_paths(sandbox: Sandbox) -> SandboxPaths:
    """Say where a sandbox sees its files, given `sandbox_mounts`."""
    return SandboxPaths(
        venv=SandboxPaths.state / "environments" / sandbox.image.environment_name,
        datasets=Path("/datasets") if sandbox.public.datasets else None,
        precompiled=Path("/opt/podbay/precompiled") if sandbox.public.precompiled else None,
    )


def sandbox_mounts(sandbox: Sandbox, folder: SandboxFolder) -> list[Mount]:
    """List all that a sandbox mounts, but for its image's own folders."""
    inside = mounted_paths(sandbox)
    public = [(sandbox.public.datasets, inside.datasets), (sandbox.public.precompiled, inside.precompiled)]
    accounts = () if sandbox.image.has_apt else ("passwd", "group")  # packages must be able to add theirs
    return [
        Mount(sandbox.toolkit, inside.toolkit),
        Mount(folder.control, inside.control),
        *(Mount(folder.control / name, Path("/etc", name)) for name in accounts),
        Mount(folder.run, inside.run, writable=True),
        Mount(folder.tmp, inside.tmp, writable=True),
        Mount(folder.tmp, Path("/var/tmp"), writable=True),
        Mount(folder.localdata, Path("/localdata", USER), writable=True),
        *(Mount(source, target) for source, target in public if source and target),
        *sandbox.device_mounts,
        *(volume_mounts(sandbox.volumes) if sandbox.volumes else []),
    ]


def image_mounts(image: Image) -> list[Mount]:
    """List the mounts that give a container its Python and its SDK, unless those are in its image."""
    if not image.folder:
        return []
    return [Mount(image.folder, PYTHON_MOUNT), Mount(image.folder / SDK_DIR, SDK_MOUNT)]


def volume_mounts(volumes: SessionVolumes) -> list[Mount]:
    """List the mounts of a session's lasting files, each after the one that it lies in."""
    workspace, project = volumes.workspace, volumes.project
    places = [
        (workspace.notebooks, SandboxPaths.notebooks),
        (workspace.home, SandboxPaths.home),
        *((folder, SandboxPaths.home / folder.name) for folder in homes.mounted_in_home(workspace)),
        (workspace.state, SandboxPaths.state),
        (volumes.executables, SandboxPaths.executables),
    ]
    if not volumes.of_participant:
        places.append((project.environment_cache, ENVIRONMENT_CACHE))
    if volumes.has_outputs:
        places.append((workspace.outputs, SandboxPaths.outputs))
    storage = Mount(project.storage, SandboxPaths.storage, writable=not volumes.of_participant)
    return [storage, *(Mount(source, target, writable=True) for source, target in places)]
