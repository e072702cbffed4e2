"""What an IPUJob from kubectl may add to its pods: the claims, ConfigMaps and Secrets of its namespace."""

from pathlib import PurePosixPath
from typing import Any

from workspaces.protocol import PodExtras
from workspaces.protocol.kubernetes import RESERVED_PREFIX
from workspaces.recipes.jobs import schema
from workspaces.recipes.jobs.document import Document, Path

POD: Path = ("spec", "workers", "template", "spec")
CONTAINER: Path = (*POD, "containers", 0)
SCRATCH_FOLDERS = ("/dev/shm", "/tmp")  # which every worker has anyway
_PODBAYS_FOLDERS = ("/opt/podbay", "/opt/python", "/run/podbay", "/proc", "/sys")
_NAMING_FIELDS = ("claimName", "secretName", "name")
_NAMING_PARTS = {"volumes", "volumeMounts", "valueFrom", "envFrom"}


def read(document: Document, spec: schema.Spec) -> PodExtras:
    """Collect them, or raise `Invalid` for one that would reach or hide what is Podbay's own."""
    template = spec.workers.template
    pod, container = template.spec, template.spec.containers[0]
    _refuse_podbays_names(document)
    scratch = {
        each.name
        for each in pod.volumes
        if not (each.persistent_volume_claim or each.config_map or each.secret)
    }
    mounts = []
    for index, mount in enumerate(container.volume_mounts):
        place = PurePosixPath("/", mount.mount_path.lstrip("/"))
        if _hides_podbay(place):
            path = (*CONTAINER, "volumeMounts", index, "mountPath")
            raise document.refusal(path, "Podbay needs that folder.", "Choose another, such as /data.")
        if not (mount.name in scratch and str(place) in SCRATCH_FOLDERS):
            mounts.append(_as_given(mount) | {"mountPath": str(place)})
    variables = [*container.env, *(spec.launcher.env if spec.launcher else [])]
    return PodExtras(
        container=container.name or "worker",
        labels=_labels(template.metadata),
        volumes=[_volume(each) for each in pod.volumes if each.name in {mount["name"] for mount in mounts}],
        volume_mounts=mounts,
        env=[_as_given(each) for each in variables if each.value_from],
        env_from=[_as_given(each) for each in container.env_from],
    )


def _refuse_podbays_names(document: Document) -> None:
    """Keep a job from the claim that has all of the project's files, and from other pods' keys."""
    for path in document.lines:
        if path and path[-1] in _NAMING_FIELDS and _NAMING_PARTS & set(path):
            value: Any = document.data
            for step in path:
                value = value[step] if isinstance(step, int) else value.get(step, {})
            if str(value).startswith(RESERVED_PREFIX):
                problem = f"names that begin with {RESERVED_PREFIX} are Podbay's own."
                raise document.refusal(path, problem, "Use one of yours, or /storage.", "refused_field")


def _hides_podbay(place: PurePosixPath) -> bool:
    folders = map(PurePosixPath, _PODBAYS_FOLDERS)
    return ".." in place.parts or any(
        place.is_relative_to(each) or each.is_relative_to(place) for each in folders
    )


def _labels(metadata: object) -> dict[str, str]:
    given = metadata.get("labels") if isinstance(metadata, dict) else None
    pairs = given.items() if isinstance(given, dict) else ()
    return {name: str(value) for name, value in pairs if not name.startswith("podbay/")}


def _volume(volume: schema.Volume) -> dict[str, Any]:
    given = _as_given(volume)
    if limit := volume.empty_dir.size_limit:
        given["emptyDir"]["sizeLimit"] = str(int(limit))
    return given


def _as_given(part: schema.Part) -> dict[str, Any]:
    return part.model_dump(by_alias=True, exclude_unset=True)
