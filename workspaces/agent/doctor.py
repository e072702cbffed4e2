"""What `podbay doctor` says about a host. It tries what a session needs, but starts none."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workspaces.agent.config import HostConfig, Isolation
from workspaces.agent.errors import Finding, HostError, SetupError
from workspaces.agent.images.environments import image_definition
from workspaces.agent.network import operator_settings
from workspaces.agent.runtimes.selection import choose_runtime
from workspaces.agent.volumes import public_folders
from workspaces.paths import cache_dir
from workspaces.wording import size

ROOM_BYTES = 10 * 2**30

GUARANTEES: dict[Isolation, Finding] = {
    "docker": Finding(
        "ok",
        "Sessions run in Docker: each has its own files, processes and network, and hard limits on "
        "memory, cores and processes. A deadline holds with everything else down.",
    ),
    "kubernetes": Finding(
        "ok",
        "Sessions run as pods: each has its own files and processes, and hard limits on memory and cores. "
        "The host's page says whether the cluster also keeps their networks apart.",
    ),
    "bubblewrap": Finding(
        "warning",
        "Sessions run under bubblewrap: each has its own files and processes, and a deadline holds with "
        "everything else down. They share this machine's network, memory is polled, and cores are not "
        "limited.",
        "Install Docker before you let strangers sign in.",
    ),
    "none": Finding(
        "warning",
        "Sessions are plain processes: they share files, processes and the network with each other. "
        "Memory is polled, and cores are not limited.",
        "Only administrators start sessions here, unless PODBAY_UNISOLATED_SESSIONS is everyone. "
        "Docker, or user namespaces, would keep sessions apart.",
    ),
}


def diagnose(config: HostConfig) -> list[Finding]:
    """Check the runtime, the default image, the data sets, the credentials and the free space."""
    findings = [
        Finding("ok", f"The host offers {config.host_ipus} simulated IPUs."),
        *_runtime_findings(config),
    ]
    try:
        image_definition(config.default_image)
    except SetupError as error:
        findings.append(Finding("error", str(error), "Correct PODBAY_DEFAULT_IMAGE."))
    try:
        public_folders.find(config)
    except public_folders.DatasetsMissing as absent:
        findings.append(Finding("error", f"{absent}.", "Mount them, or correct PODBAY_HOST_DATASETS_DIR."))
    findings += [
        Finding("warning", text) for text in operator_settings.withheld_notices(config.sandbox_credentials)
    ]
    for name, folder in (("Workspaces", config.storage_dir), ("Builds", cache_dir())):
        free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
        text = f"{name} are kept in {folder}, which has {size(free)} free."
        findings.append(
            Finding("ok", text) if free >= ROOM_BYTES else Finding("warning", text, "Make room there.")
        )
    return findings


def _runtime_findings(config: HostConfig) -> list[Finding]:
    remarks: list[str] = []
    try:
        with _leaving_no_folder(config.host_dir, config.storage_dir):
            parts, shortfalls = choose_runtime(config, remarks.append, afresh=True)
    except HostError as error:
        cause, _, remedy = str(error).rpartition(". ")
        return [Finding("error", f"{cause}.", remedy)]
    traits = parts.runtime.traits
    findings = [Finding("ok", f"{remark}.") for remark in remarks if remark.startswith("Using")]
    findings += shortfalls
    if traits.isolation != "docker" or all(each.level != "warning" for each in shortfalls):
        findings.append(GUARANTEES[traits.isolation])
    memory, processes = size(traits.capacity.memory_bytes), traits.capacity.processes
    findings.append(Finding("ok", f"Sessions may have {memory} and {processes} processes together."))
    if config.host_warm_sandboxes and traits.isolation == "docker" and not traits.can_claim:
        text = "Under SELinux the agent keeps no warm sandboxes, so a start takes a few seconds."
        findings.append(Finding("warning", text, "Set PODBAY_HOST_WARM_SANDBOXES=0 to accept that."))
    return findings


@contextmanager
def _leaving_no_folder(*folders: Path) -> Iterator[None]:
    """After the block, remove those of these folders, and of their parents, that it has made."""
    absent = {each for folder in folders for each in (folder, *folder.parents) if not each.exists()}
    try:
        yield
    finally:
        for folder in sorted(absent, reverse=True):
            with suppress(OSError):
                folder.rmdir()
