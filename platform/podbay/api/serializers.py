"""How the fields of `podbay.api.schemas` are read from the models.

A field is read from the attribute of its own name, unless `read_from` or a `resolve_` method says otherwise.
An answer that needs neither has no class here.
"""

from collections.abc import Sequence
from typing import Annotated

from ninja import Field, Schema
from pydantic import AliasGenerator, ConfigDict, WithJsonSchema

from podbay.accounts import invitations
from podbay.accounts.models import Invitation, User
from podbay.administration import listings
from podbay.api.schemas import (
    accounts,
    admin,
    deployments,
    hosts,
    jobs,
    projects,
    reservations,
    sessions,
    workspaces,
)
from podbay.web import links
from workspaces.deployments import versions
from workspaces.deployments.models import DeploymentState
from workspaces.models import (
    Deployment,
    Host,
    Job,
    Move,
    Project,
    Role,
    Session,
    State,
    Status,
    Version,
    Volume,
    Worker,
    Workspace,
)
from workspaces.protocol import EndReason, Step
from workspaces.quotas.allowances import Limits
from workspaces.sessions.kinds import Kind
from workspaces.sessions.offers import Offer


def read_from(**paths: str) -> ConfigDict:
    """Read each named field from another attribute of the model, such as `user="user.username"`."""
    return ConfigDict(alias_generator=AliasGenerator(validation_alias=lambda name: paths.get(name, name)))


class SessionOut(Schema, sessions.SessionOut):
    model_config = read_from(user="user.username", workspace_id="volume_id")

    state: State
    step: Step | None = Field(description="The last step that its start reached.")
    end_reason: EndReason | None

    @staticmethod
    def resolve_files_only(session: Session) -> bool:
        return session.kind == Kind.FILES

    @staticmethod
    def resolve_step(session: Session) -> str | None:
        return session.step or None

    @staticmethod
    def resolve_end_reason(session: Session) -> str | None:
        return session.end_reason or None

    @staticmethod
    def resolve_url(session: Session) -> str | None:
        return links.client_url(session)

    @staticmethod
    def resolve_host(session: Session) -> str | None:
        return session.host.name if session.host else None

    @staticmethod
    def resolve_simulated(session: Session) -> bool:
        return session.host.simulated if session.host else True


class AdminSessionOut(SessionOut, admin.AdminSessionOut):
    @staticmethod
    def resolve_workspace_name(session: Session) -> str:
        return session.volume.name


class WorkspaceOut(Schema, workspaces.WorkspaceOut):
    model_config = read_from(
        project="project_id", owner="owner.username", image="recipe_image", machine_type="machine_type_id"
    )

    interface: Workspace.Interface
    session: SessionOut | None = Field(description="The live session, or else the latest.")
    files_session: SessionOut | None = Field(description="The live session without IPUs, if there is one.")

    @staticmethod
    def resolve_console_url(workspace: Workspace) -> str:
        return links.workspace_page(workspace.id)

    @staticmethod
    def resolve_launch_url(workspace: Workspace) -> str:
        return links.launch_url(workspace)

    @staticmethod
    def resolve_class_url(workspace: Workspace) -> str:
        return links.class_url(workspace)

    @staticmethod
    def resolve_launch_badge(workspace: Workspace) -> str:
        return links.launch_badge(workspace)

    @staticmethod
    def resolve_warnings(workspace: Workspace) -> list[str]:
        notes = [workspace.copy_note, *workspace.warnings, workspace.storage_note, workspace.image_note]
        return [note for note in notes if note]


class StoredWorkspace(Schema, admin.StoredWorkspace):
    model_config = read_from(owner="owner.username", project="project_id")


class DeletedWorkspace(Schema, admin.DeletedWorkspace):
    model_config = read_from(owner="owner.username")

    @staticmethod
    def resolve_for_job(volume: Volume) -> bool:
        return volume.kind != Volume.Kind.WORKSPACE


class MoveOut(Schema, admin.MoveOut):
    model_config = read_from(workspace_id="volume_id")

    # Written out, since OpenAPI knows a type by its bare name, and `State` is a session's.
    state: Annotated[Move.State, WithJsonSchema({"type": "string", "enum": Move.State.values})]


class WorkerOut(Schema, jobs.WorkerOut):
    model_config = read_from(created_at="job.created_at")

    status: Status

    @staticmethod
    def resolve_host(worker: Worker) -> str | None:
        return worker.session.host.name if worker.session and worker.session.host else None


class JobOut(Schema, jobs.JobOut):
    model_config = read_from(
        project="project_id",
        owner="owner.username",
        image="plan.image",
        ipus="plan.ipus",
        cores="plan.cores",
        memory_bytes="plan.memory_bytes",
        time_limit_seconds="plan.time_limit_seconds",
        restart_policy="plan.restarts.policy",
        clean_pod_policy="plan.clean_up",
        workers="present_workers",
    )

    status: Status
    workers: Sequence[WorkerOut] = Field(description="Those not deleted or cleaned up.")

    @staticmethod
    def resolve_command(job: Job) -> list[str]:
        return [*job.plan.command.command, *job.plan.command.args]

    @staticmethod
    def resolve_console_url(job: Job) -> str:
        return links.job_page(job.id)

    @staticmethod
    def resolve_sweep(job: Job) -> dict[str, list[object]]:
        return job.plan.grid.sweep if job.plan.grid else {}


class VersionOut(Schema, deployments.VersionOut):
    model_config = read_from(machine_type="machine_type_id")


class DeploymentOut(Schema, deployments.DeploymentOut):
    model_config = read_from(
        project="project_id",
        owner="owner.username",
        version="current.number",
        source="current.source",
        server="current.server",
        path="current.path",
        command="current.command",
        machine_type="current.machine_type_id",
        idle_seconds="sleeps_after_seconds",
    )

    state: DeploymentState

    @staticmethod
    def resolve_next_version(deployment: Deployment) -> int | None:
        return deployment.next.number if deployment.next else None

    @staticmethod
    def resolve_url(deployment: Deployment) -> str:
        return links.deployment_url(deployment.id)

    @staticmethod
    def resolve_grpc_address(deployment: Deployment) -> str | None:
        return links.grpc_address(deployment)

    @staticmethod
    def resolve_page_url(deployment: Deployment) -> str | None:
        return links.page_url(deployment)

    @staticmethod
    def resolve_console_url(deployment: Deployment) -> str:
        return links.deployment_page(deployment.id)


class DeploymentWithKey(DeploymentOut, deployments.DeploymentWithKey):
    pass


class DeploymentWithVersions(DeploymentOut, deployments.DeploymentWithVersions):
    versions: Sequence[VersionOut] = Field(description="Those that it can go back to, the latest first.")

    @staticmethod
    def resolve_versions(deployment: Deployment) -> list[Version]:
        return versions.kept(deployment)


class ProjectOut(Schema, projects.ProjectOut):
    role: Role = Field(description="Yours.")

    @staticmethod
    def resolve_personal(project: Project) -> bool:
        return project.personal_for_id is not None


class AdminProjectOut(Schema, admin.AdminProjectOut):
    model_config = read_from(personal_for="personal_for.username")

    @staticmethod
    def resolve_quota(project: Project) -> Limits:
        return listings.own_quota(project)


class MemberOut(Schema, projects.MemberOut):
    model_config = read_from(username="user.username", name="user.get_full_name")

    role: Role


class IssuedLink(Schema, projects.IssuedLink):
    @staticmethod
    def resolve_url(invitation: Invitation) -> str:
        return invitations.url_of(invitation)

    @staticmethod
    def resolve_makes_accounts(invitation: Invitation) -> bool:
        return invitations.makes_accounts(invitation)


class RosterItem(Schema, projects.RosterItem):
    @staticmethod
    def resolve_username(invitation: Invitation) -> str | None:
        return invitation.account.username if invitation.account and invitation.by_administrator else None

    @staticmethod
    def resolve_url(invitation: Invitation) -> str:
        return invitations.url_of(invitation)


class RosterOut(Schema, projects.RosterOut):
    items: Sequence[RosterItem]


class ReservationOut(Schema, reservations.ReservationOut):
    model_config = read_from(
        project="project_id", project_name="project.name", requested_by="requested_by.username"
    )


class OfferOut(Schema, reservations.OfferOut):
    model_config = read_from(machine_type="machine_type.name")

    @staticmethod
    def resolve_problem(offer: Offer) -> str:
        return str(offer.refusal or "")


class Availability(Schema, reservations.Availability):
    machine_types: Sequence[OfferOut]


class HolderOut(Schema, admin.HolderOut):
    session: AdminSessionOut


class OverviewOut(Schema, admin.OverviewOut):
    holders: Sequence[HolderOut] = Field(description="The 20 with the most unused IPUs.")
    queue: Sequence[AdminSessionOut] = Field(description="The first 20.")


class TokenOut(Schema, accounts.TokenOut):
    model_config = read_from(project="project_id")


class IssuedToken(TokenOut, accounts.IssuedToken):
    pass


class SecretOut(Schema, projects.SecretOut):
    model_config = read_from(only_for="only_for.username", readable="is_readable")


class UserOut(Schema, accounts.UserOut):
    model_config = read_from(is_admin="is_superuser", created_at="date_joined", signed_in_at="last_login")

    @staticmethod
    def resolve_quota(user: User) -> Limits:
        return listings.own_quota(user)


class IpuOut(Schema, hosts.IpuOut):
    model_config = read_from(session_id="session.id", user="session.user.username")


class HostOut(Schema, hosts.HostOut):
    model_config = read_from(ipus_total="ipus")

    mode: Host.Mode = Field(description="What an administrator last asked of it.")
    pod: Sequence[IpuOut]

    @staticmethod
    def resolve_pod(host: Host) -> list[listings.Ipu]:
        return listings.ipus_of(host)

    @staticmethod
    def resolve_has_token(host: Host) -> bool:
        return host.token_digest is not None


class JoiningHost(HostOut, hosts.JoiningHost):
    pass


class EventOut(Schema, admin.EventOut):
    model_config = read_from(
        actor="actor.username", host="host.name", workspace_id="volume_id", details="data"
    )
