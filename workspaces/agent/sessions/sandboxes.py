"""Puts a sandbox together: what the runtime is to run, and what it is told through its channel."""

import secrets
from dataclasses import replace
from typing import Literal, NamedTuple

from workspaces import plaintext
from workspaces.agent.background import in_background
from workspaces.agent.devices.base import Allocation
from workspaces.agent.errors import SetupError
from workspaces.agent.host import Host
from workspaces.agent.images.build_queue import BuildResult
from workspaces.agent.images.cache import copy_source
from workspaces.agent.runtimes.base import Sandbox, toolkit_command
from workspaces.agent.sessions import sources, variables
from workspaces.agent.volumes.base import VolumeId
from workspaces.agent.volumes.public_folders import PublicFolders
from workspaces.paths import bundled
from workspaces.protocol import (
    WORKING_FOLDERS,
    Command,
    DeploymentWorkload,
    JobWorkload,
    SessionOrder,
    SessionSpec,
    Source,
)
from workspaces.protocol.sandbox import GitSettings, JobCommand, SandboxSpec, SessionAssignment, StagedSource

BARE_MEMORY_BYTES = 512 * 2**20

Program = Literal["server", "job", "deployment", "setup.check"]  # modules of the toolkit
PROGRAMS: dict[str, Program] = {
    "notebook": "server",
    "files": "server",
    "job": "job",
    "deployment": "deployment",
}


def new_sandbox_id() -> str:
    """Make an id that was never used before."""
    return secrets.token_hex(16)


def new_token() -> str:
    """Make the token that a sandbox's Jupyter server asks for."""
    return secrets.token_urlsafe(32)


def bare_sandbox(host: Host, sandbox_id: str, build: BuildResult) -> Sandbox:
    """Describe a sandbox with no volumes and no IPUs."""
    assert host.identity
    return Sandbox(
        sandbox_id, host.identity, build.image, build.toolkit, cores=1, memory_bytes=BARE_MEMORY_BYTES
    )


def session_sandbox(
    host: Host,
    sandbox_id: str,
    build: BuildResult,
    spec: SessionSpec,
    public: PublicFolders,
    ipus: Allocation,
) -> Sandbox:
    """Describe the sandbox of a session."""
    job = spec.workload if spec.workload.kind == "job" else None
    volumes = host.volumes.locate(VolumeId.of(spec), spec.home, has_outputs=job is not None)
    share = share_of_each(spec)
    return replace(
        bare_sandbox(host, sandbox_id, build),
        cores=share.cores,
        memory_bytes=share.memory_bytes,
        volumes=replace(volumes, of_participant=spec.of_participant),
        public=public,
        device_mounts=ipus.mounts,
        team=sandbox_id if job and job.team else "",
        job_pod=job.pods[0] if job and job.pods else None,
    )


class Share(NamedTuple):
    cores: float
    memory_bytes: int


def share_of_each(spec: SessionSpec) -> Share:
    """Divide a session's cores and memory equally among its sandboxes."""
    count = 1 + spec.workload.team if spec.workload.kind == "job" else 1
    return Share(spec.cores / count, spec.memory_bytes // count)


def create_channel(
    host: Host,
    sandbox: Sandbox,
    program: Program,
    *,
    deadline: float,
    token: str = "",
    has_setup: bool = True,
) -> None:
    """Open a sandbox's channel, and send the spec: all that is fixed before it starts."""
    paths, traits, image = host.runtime.paths(sandbox), host.runtime.traits, sandbox.image
    spec = SandboxSpec(
        id=sandbox.id,
        token=token,
        command=toolkit_command(paths, program),
        setup_command=toolkit_command(paths, "setup") if has_setup else None,
        image_python=image.python,
        custom_site_packages=image.custom.site_packages if image.custom else None,
        image_variables=variables.user_variables(paths, image, host.config),
        listen_address=traits.listen_address,
        listen_port=traits.listen_port,
        has_cgroup=traits.has_cgroup,
        has_apt=image.has_apt,
        paths=paths,
    )
    host.channel.create(spec, deadline=deadline, tls=not plaintext.is_loopback(host.config.host_address))


def assign_session(
    host: Host, sandbox: Sandbox, order: SessionOrder, spec: SessionSpec, ipus: Allocation, *, is_warm: bool
) -> None:
    """Give a sandbox its session: before it is launched, or with `is_warm` while it runs."""
    assert sandbox.volumes
    if spec.workload.kind == "job" and spec.workload.command.fresh:
        host.volumes.clear(VolumeId.of(spec), WORKING_FOLDERS)
    host.volumes.prepare(sandbox.volumes, spec.home, can_mount=host.runtime.traits.can_mount)
    claiming = in_background(lambda: host.runtime.claim(sandbox)) if is_warm else None
    _attach_simulator(host, sandbox)
    assignment = _assignment(host, sandbox, order, spec, ipus)
    toolkit = host.runtime.paths(sandbox).toolkit
    git = GitSettings(
        toolkit=toolkit, author=spec.author, credentials=spec.git_credentials, keys=spec.git_keys
    )
    if claiming:
        claiming.result()
    host.channel.assign(sandbox.id, assignment, git)


def assign_team_worker(
    host: Host, sandbox: Sandbox, order: SessionOrder, spec: SessionSpec, ipus: Allocation
) -> None:
    """Have a sandbox serve its launcher's `poprun`, after `assign_session` has prepared their files."""
    _attach_simulator(host, sandbox)
    command = JobCommand(command=["poprun-worker"], folder="", echoes=bool(sandbox.job_pod), serves=True)
    assignment = _assignment(host, sandbox, order, spec, ipus).model_copy(update={"job": command})
    host.channel.assign(sandbox.id, assignment, GitSettings(toolkit=host.runtime.paths(sandbox).toolkit))


def stage_source(host: Host, sandbox: Sandbox, source: Source) -> StagedSource:
    """Bring a source within a sandbox's reach, or raise `SetupError`."""
    with host.channel.attachment(sandbox.id, "source") as path:
        return sources.stage(
            source,
            toolkit=sandbox.toolkit,
            on_host=path,
            inside=host.runtime.paths(sandbox).control / "source",
            allow_folders=host.config.host_local_repositories,
        )


def launch(host: Host, sandbox: Sandbox, more_variables: dict[str, str] | None = None) -> None:
    """Start a sandbox whose channel is open."""
    own = variables.server_variables(sandbox.id, host.runtime.paths(sandbox))
    host.runtime.start(sandbox, own | (more_variables or {}))


def exec_variables(host: Host, sandbox: Sandbox, ipus: Allocation) -> dict[str, str]:
    """Give `kubectl exec` the job's Python and IPUs. Anyone who sees a pod reads these, so none is secret."""
    if not sandbox.job_pod:
        return {}
    return variables.public_variables(host.runtime.paths(sandbox), sandbox.image, ipus, host.config)


def _attach_simulator(host: Host, sandbox: Sandbox) -> None:
    if sandbox.image.custom:  # which has none of its own
        with host.channel.attachment(sandbox.id, "ipusim") as path:
            copy_source(bundled("images") / "ipusim", path)


def _assignment(
    host: Host, sandbox: Sandbox, order: SessionOrder, spec: SessionSpec, ipus: Allocation
) -> SessionAssignment:
    paths, workload = host.runtime.paths(sandbox), spec.workload
    source, source_problem = StagedSource(), ""
    if not host.volumes.is_filled(VolumeId.of(spec)):
        try:
            source = stage_source(host, sandbox, spec.source)
        except SetupError as error:
            if workload.kind != "files":
                raise
            source_problem = str(error)
    folders = [*variables.lasting_folders(paths).values(), variables.simulator_folder(paths)]
    if workload.kind == "job":
        folders.append(paths.outputs / "checkpoints")
    interface, command = None, None
    if isinstance(workload, JobWorkload | DeploymentWorkload):
        command = _job_command(workload.command, sandbox)
    else:
        interface = workload.interface
    return SessionAssignment(
        id=str(order.id),
        workload=workload.kind,
        interface=interface,
        job=command,
        source=source,
        source_problem=source_problem,
        requirements_file=spec.requirements_file,
        pip_packages=spec.pip_packages,
        image_version=sandbox.image.version,
        environment_epoch=spec.environment_epoch,
        disk_quota_bytes=order.disk_quota_bytes,
        has_environment_cache=not spec.of_participant,
        ipu_count=spec.partition.count,
        memory_limit_bytes=sandbox.memory_bytes,
        process_limit=host.runtime.traits.process_limit,
        folders=folders,
        environment=variables.session_variables(sandbox, paths, spec, ipus, host.config),
    )


def _job_command(command: Command, sandbox: Sandbox) -> JobCommand:
    """Combine a job's command with its image's, as Kubernetes does."""
    custom = sandbox.image.custom
    if command.command or not custom:
        words = [*command.command, *command.args]
    elif custom.entrypoint is None:
        raise SetupError(
            "On Kubernetes, Podbay cannot see an image's entry point. Give the container a command."
        )
    else:
        words = [*custom.entrypoint, *(command.args or custom.command)]
    return JobCommand(command=words, folder=command.working_dir, echoes=sandbox.job_pod is not None)
