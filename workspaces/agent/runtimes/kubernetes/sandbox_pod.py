"""Describes the pod of a sandbox."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workspaces.agent.config import HostConfig
from workspaces.agent.runtimes.base import Mount, Sandbox
from workspaces.agent.runtimes.capacity import Capacity
from workspaces.agent.runtimes.kubernetes import manifests
from workspaces.agent.runtimes.kubernetes.manifests import Manifest
from workspaces.protocol import JobPod
from workspaces.protocol import kubernetes as labels
from workspaces.protocol.kubernetes import RESERVED_PREFIX
from workspaces.protocol.sandbox import USER, SandboxPaths

STOP_SECONDS = 20  # for a pod that somebody else deletes, so that Jupyter can save
DATASETS = Path("/datasets")
_COPY_TOOLKIT = """
cp -dR --preserve=mode,timestamps {toolkit} /copy/
printf 'root:x:0:0::/root:/bin/false\\n{user}:x:{uid}:{uid}::{home}:/bin/bash\\n' > /copy/passwd
printf 'root:x:0:\\n{user}:x:{uid}:\\n' > /copy/group
"""


def describe(
    config: HostConfig,
    sandbox: Sandbox,
    paths: SandboxPaths,
    variables: dict[str, str],
    files: Sequence[Mount],
    capacity: Capacity,
) -> Manifest:
    """Describe it. The sources of `files` are paths within the project's claim."""
    assert config.kubernetes
    main = manifests.container(
        "sandbox",
        sandbox.image.reference,
        sandbox.first_process(paths),
        cores=sandbox.cores,
        memory_bytes=sandbox.memory_bytes,
    )
    main["env"] = [{"name": name, "value": manifests.literal(value)} for name, value in variables.items()]
    main["workingDir"] = str(paths.notebooks) if sandbox.job_pod else "/"
    main["resources"]["limits"]["ephemeral-storage"] = config.kubernetes.scratch_size
    main["resources"]["requests"]["ephemeral-storage"] = "0"
    own_labels = {
        labels.INSTALLATION: sandbox.identity.installation,
        labels.HOST: sandbox.identity.host,
        labels.SANDBOX: sandbox.id,
    }
    pod = manifests.pod(config, f"{RESERVED_PREFIX}{sandbox.id}", "sandbox", main, more_labels=own_labels)
    pod["spec"]["terminationGracePeriodSeconds"] = STOP_SECONDS
    _add_scratch(pod, paths, capacity)
    if sandbox.volumes:
        _add_files(pod, files, config.kubernetes.datasets)
    if sandbox.image.custom:
        add_toolkit(config, pod)
    if sandbox.team:
        _join_team(pod, sandbox.team)
    if sandbox.job_pod:
        _give_to_job(pod, sandbox.job_pod)
    else:
        pod["spec"]["hostname"] = "podbay"
    return pod


def add_toolkit(config: HostConfig, pod: Manifest) -> None:
    """Copy the toolkit out of the default image, for one that lacks it, and give the pod's uid a name."""
    assert config.kubernetes
    script = _COPY_TOOLKIT.format(
        toolkit=SandboxPaths.toolkit, user=USER, uid=config.sandbox_uid, home=SandboxPaths.home
    )
    volume: Manifest = {"name": f"{RESERVED_PREFIX}toolkit", "emptyDir": {}}
    source = config.kubernetes.images[config.default_image]
    copier = manifests.container(volume["name"], source, ["sh", "-ec", script], cores=1, memory_bytes=2**29)
    pod["spec"]["initContainers"] = [
        copier | {"volumeMounts": [{"name": volume["name"], "mountPath": "/copy"}]}
    ]
    places = {"toolkit": SandboxPaths.toolkit, "passwd": Path("/etc/passwd"), "group": Path("/etc/group")}
    _mount(pod, volume, *(Mount(Path(name), place) for name, place in places.items()))


def _add_scratch(pod: Manifest, paths: SandboxPaths, capacity: Capacity) -> None:
    folders = {
        "control": [paths.control],
        "run": [paths.run],
        "tmp": [paths.tmp, Path("/var/tmp")],
        "localdata": [Path("/localdata", USER)],
    }
    for name, places in folders.items():
        volume = {"name": f"{RESERVED_PREFIX}{name}", "emptyDir": {}}
        _mount(pod, volume, *(Mount(Path(), place, writable=True) for place in places))
    in_memory = {"medium": "Memory", "sizeLimit": str(capacity.shared_memory_bytes)}
    _mount(
        pod, {"name": f"{RESERVED_PREFIX}shm", "emptyDir": in_memory}, Mount(Path(), Path("/dev/shm"), True)
    )


def _add_files(pod: Manifest, files: Sequence[Mount], datasets: Manifest | None) -> None:
    _mount(pod, manifests.claim_volume(), *files)
    if datasets:
        _mount(pod, {**datasets, "name": f"{RESERVED_PREFIX}datasets"}, Mount(Path(), DATASETS))


def _join_team(pod: Manifest, team: str) -> None:
    """Label it, and have the team's workers spread over the POD's nodes."""
    pod["metadata"]["labels"][labels.TEAM] = team
    apart = {"labelSelector": {"matchLabels": {labels.TEAM: team}}, "topologyKey": "kubernetes.io/hostname"}
    preferred = [{"weight": 100, "podAffinityTerm": apart}]
    pod["spec"]["affinity"] = {
        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
    }


def _give_to_job(pod: Manifest, job_pod: JobPod) -> None:
    metadata, [main], extras = pod["metadata"], pod["spec"]["containers"], job_pod.extras
    metadata["name"], main["name"] = job_pod.name, extras.container
    metadata["labels"] = {
        **extras.labels,
        **metadata["labels"],
        labels.JOB: str(job_pod.job_uid),
        labels.INSTANCE: str(job_pod.instance),
        labels.PART: job_pod.part,
    }
    metadata["annotations"] = {"kubectl.kubernetes.io/default-container": extras.container}
    job = {"apiVersion": labels.IPUJOB_VERSION, "kind": labels.IPUJOB_KIND, "name": job_pod.job_name}
    metadata["ownerReferences"] = [{**job, "uid": str(job_pod.job_uid), "controller": True}]
    replaced = {mount["mountPath"] for mount in extras.volume_mounts}
    main["volumeMounts"] = [each for each in main["volumeMounts"] if each["mountPath"] not in replaced]
    main["volumeMounts"] += extras.volume_mounts
    main["env"] += extras.env
    main["envFrom"] = extras.env_from
    volumes = extras.volumes
    if any("persistentVolumeClaim" in volume for volume in volumes):
        # Kubernetes would give every file of those claims to this group. Podbay's own claim has it already.
        del pod["spec"]["securityContext"]["fsGroup"]
        volumes = _readable_without_group(volumes)
    pod["spec"]["volumes"] += volumes


def _readable_without_group(part: Any) -> Any:
    """Let anybody in the pod read the files of its Secrets and ConfigMaps, which belong to root."""
    if isinstance(part, list):
        return [_readable_without_group(each) for each in part]
    if isinstance(part, dict):
        return {
            key: value | value >> 6 if key in ("mode", "defaultMode") else _readable_without_group(value)
            for key, value in part.items()
        }
    return part


def _mount(pod: Manifest, volume: Manifest, *mounts: Mount) -> None:
    pod["spec"].setdefault("volumes", []).append(volume)
    pod["spec"]["containers"][0].setdefault("volumeMounts", []).extend(
        {
            "name": volume["name"],
            "mountPath": str(each.target),
            "subPath": "/".join(each.source.parts),
            "readOnly": not each.writable,
        }
        for each in mounts
    )
