"""Making a version: a snapshot of a workspace, of a job's run, or of another version."""

from dataclasses import dataclass
from typing import TypedDict

from workspaces.access import consents, permissions
from workspaces.access.users import User
from workspaces.catalog.choices import check_some_host_admits, choose_image, choose_machine_type
from workspaces.errors import Conflict, Invalid
from workspaces.jobs import snapshots
from workspaces.jobs.models import UNFINISHED
from workspaces.models import (
    Deployment,
    MachineType,
    Project,
    Role,
    State,
    Version,
    Volume,
    Worker,
    Workspace,
)
from workspaces.policy import policy
from workspaces.protocol import Folder
from workspaces.quotas import allowances
from workspaces.recipes.servers import read_server
from workspaces.storage import copies, trash

KEPT_VERSIONS = 5
# Callers with a key may be strangers, so no home folder comes along, with its sign-ins.
_COPIED: list[Folder] = ["notebooks", "state", "checkpoints", "datasets"]


class Serving(TypedDict, total=False):
    """As a person gave it, unchecked. What is left out is as in the version before."""

    server: str
    path: str
    command: str
    machine_type: str


@dataclass(frozen=True)
class Source:
    """What a version is copied from."""

    name: str
    files: Volume
    machine_type: str
    image_alias: str
    workspace: Workspace | None = None
    outputs: Volume | None = None

    @property
    def project(self) -> Project:
        return self.files.project

    @classmethod
    def of_workspace(cls, workspace: Workspace, actor: User) -> "Source":
        permissions.require_use(actor, workspace)
        return cls(workspace.name, workspace, workspace.machine_type_id, workspace.image_alias, workspace)

    @classmethod
    def of_run(cls, worker: Worker, actor: User) -> "Source":
        """Take the files that a job's worker ran with, and its outputs."""
        permissions.require_use(actor, worker.job)
        files, plan = snapshots.files_of(worker), worker.job.plan
        if worker.status in UNFINISHED:
            raise Conflict(
                "run_unfinished", f"{worker} has not ended.", "Deploy it once it has.", field="worker"
            )
        if not worker.volume.storage_pool or (worker.removed_at and files == worker.volume):
            raise Conflict("no_files", f"{worker} has no files.", "Choose another run.", field="worker")
        alike = MachineType.objects.filter(enabled=True, ipus=plan.ipus).first()
        machine_type = alike.name if alike else policy.default_machine_type
        return cls(worker.name, files, machine_type, plan.image_alias, outputs=worker.volume)

    @classmethod
    def of_version(cls, version: Version) -> "Source":
        if version.volume.awaits_its_copy() or version.volume.sessions.filter(state=State.STARTING).exists():
            raise Conflict("deployment_starting", "The deployment is starting.", "Try again in a moment.")
        if version.volume.copy_problem:
            raise Conflict("no_files", "The deployment has no files.", "Name a workspace or a job's run.")
        return cls(
            version.source, version.volume, version.machine_type_id, version.image_alias, version.workspace
        )


def add(deployment: Deployment, source: Source, serving: Serving, *, actor: User) -> Version:
    """Store a new version, and have its files copied. The caller holds the locks of `copies.copy`."""
    if source.project != deployment.project:
        detail = "That is in another project than the deployment."
        raise Invalid("other_project", detail, "Fork it into this one first.", field="workspace")
    owner, before = deployment.owner, deployment.next or deployment.current
    server = serving.get("server", before.server if before else "")
    server, path, command = read_server(
        server,
        serving.get("path", before.path if before else ""),
        serving.get("command", before.command if before and before.server == server else ""),
    )
    usual = before.machine_type_id if before else source.machine_type
    machine = choose_machine_type(serving.get("machine_type") or usual, source.files.storage_pool)
    choose_image(source.files.image_id)
    check_some_host_admits(owner, source.files.storage_pool)
    allowances.check_possible(
        owner, deployment.project, ipus=machine.ipus, seconds=policy.deployment_lease_seconds
    )

    volume = Volume(
        kind=Volume.Kind.DEPLOYMENT, owner=owner, project=deployment.project, name=deployment.name
    )
    # A participant who owns it can run any command on it.
    volume.of_participant = Role.PARTICIPANT in (
        permissions.role_in(each, deployment.project_id) for each in (owner, actor)
    )
    copies.copy(source.files, volume, folders=_COPIED, outputs_of=source.outputs)
    consents.withhold([volume.id], owner)
    latest = deployment.versions.first()
    return Version.objects.create(
        deployment=deployment,
        number=latest.number + 1 if latest else 1,
        volume=volume,
        source=source.name,
        workspace=source.workspace,
        server=server,
        path=path,
        command=command,
        machine_type=machine,
        image_alias=source.image_alias,
    )


def kept(deployment: Deployment) -> list[Version]:
    """List the versions that still have their files, the latest first."""
    return list(deployment.versions.filter(volume__deleted_at=None).select_related("volume", "session"))


def by_last_use(deployment: Deployment) -> list[Version]:
    """List the kept versions, the one that served last first. After a rollback, that is not by number."""
    return sorted(
        kept(deployment),
        key=lambda each: (each.has_served, each.replaced_at or each.created_at),
        reverse=True,
    )


def discard_old(deployment: Deployment) -> None:
    """Put in the trash the files of all but the latest versions. Those that never served go first."""
    spare = [
        each
        for each in by_last_use(deployment)
        if each not in (deployment.current, deployment.next) and not each.session
    ]
    trash.discard(Volume.objects.filter(version__in=spare[KEPT_VERSIONS:]))
