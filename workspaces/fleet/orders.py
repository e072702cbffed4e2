"""Telling a host what should be."""

from typing import Any

from django.conf import settings
from django.db.models import Exists, Func, IntegerField, Subquery
from django.utils import timezone

from workspaces import protocol
from workspaces.changes.locks import locked
from workspaces.models import (
    Allocation,
    Host,
    Installation,
    QueueEntry,
    Quota,
    Reservation,
    Session,
    State,
    StorageTask,
    Volume,
)
from workspaces.policy import policy
from workspaces.projects import git_keys, secrets, variables
from workspaces.quotas.disk_shares import disk_shares
from workspaces.recipes import servers
from workspaces.recipes.images import image_variables
from workspaces.reservations.actions import sandboxes_to_warm
from workspaces.sessions.kinds import RULES, Kind
from workspaces.storage import storage_tasks

CHECKS_AT_ONCE = 2
REPORTS_A_SECOND = 20

Row = Any  # a named tuple

_WANTED = {State.STARTING: "start", State.RUNNING: "run", State.STOPPING: "stop"}
_SANDBOXES = (
    Session.objects.with_sandbox()
    .order_by()
    .values_list(
        "id",
        "kind",
        "state",
        "volume_id",
        "time_limit_seconds",
        "allocation__ordered",
        "allocation__first_ipu",
        named=True,
    )
)
_COUNT = Func("pk", function="COUNT", output_field=IntegerField())  # unlike `Count`, it groups by nothing
# What spares most reports the queries for work that does not exist.
_OVERVIEW = Installation.objects.annotate(
    hosts=Subquery(Host.objects.in_fleet().order_by().values(count=_COUNT)),
    has_disk_quotas=Exists(Quota.objects.filter(disk_bytes__isnull=False)),
    has_unchecked_sources=Exists(QueueEntry.objects.filter(source_checked=False)),
    has_ipus_to_claim=Exists(Reservation.objects.filter(claim_by__isnull=False)),
    has_storage_tasks=Exists(StorageTask.objects.all()),
)


def orders_for(host: Host, report: protocol.Report) -> protocol.Orders:
    """Answer a report with all that should be on its host: sessions, sources to check, and storage tasks."""
    # A spec takes many queries, and in a crowd each session's progress would have all of them made again.
    begun = {seen.id for seen in report.sessions if seen.step and seen.phase is not protocol.Phase.GONE}
    overview, sessions = _OVERVIEW.get(), _sessions_to_order(host)
    shares = {}
    if sessions and (overview.has_disk_quotas or policy.quota_disk_gib is not None):
        shares = disk_shares([row.volume_id for row in sessions])
    return protocol.Orders(
        installation=overview.label,
        host=host.name,
        broker_url=settings.HOST_BROKER_URL or None,
        sync_seconds=_sync_seconds(overview.hosts),
        sessions=[_order(row, shares.get(row.volume_id), has_begun=row.id in begun) for row in sessions],
        checks=_checks(host) if overview.has_unchecked_sources else [],
        storage_tasks=storage_tasks.hand_out(host) if overview.has_storage_tasks else [],
        warm_sandboxes=sandboxes_to_warm(host.name, timezone.now()) if overview.has_ipus_to_claim else 0,
        pinned_images=_pinned_images() if report.wants_pinned_images else None,
    )


def _sessions_to_order(host: Host) -> list[Row]:
    """Read a host's sessions, and first mark new ones: from then on, only it can say that they have gone."""
    sandboxes = _SANDBOXES.filter(allocation__host=host)
    rows = list(sandboxes)
    if new := [row.id for row in rows if not row.allocation__ordered]:
        sessions = Session.objects.filter(pk__in=new)
        with locked(projects=sessions.project_ids()):
            Allocation.objects.filter(host=host, session__in=sessions.with_sandbox()).update(ordered=True)
        rows = list(sandboxes.filter(allocation__ordered=True))
    return rows


def _pinned_images() -> list[str]:
    """List the images that volumes keep: in any pool, as they may move, and in the trash too."""
    pinned = Volume.objects.stored().filter(image__custom=False).exclude(image_version="")
    return [
        f"{name}:{version}"
        for name, version in pinned.order_by().values_list("image", "image_version").distinct()
    ]


def _sync_seconds(hosts: int) -> float:
    """Space reports out in a large fleet, so that they do not crowd people's requests out."""
    return max(policy.sync_seconds, min(hosts / REPORTS_A_SECOND, policy.host_silence_seconds / 2))


def _order(row: Row, disk_share: int | None, *, has_begun: bool) -> protocol.SessionOrder:
    can_idle = RULES[row.kind].can_idle and policy.idle_limit_seconds > 0
    return protocol.SessionOrder(
        id=row.id,
        wanted=_WANTED[row.state],  # type: ignore[arg-type]
        spec=_spec(row) if row.state == State.STARTING and not has_begun else None,
        time_limit_seconds=row.time_limit_seconds,
        idle_limit_seconds=policy.idle_limit_seconds if can_idle else None,
        disk_quota_bytes=disk_share,
    )


def _spec(row: Row) -> protocol.SessionSpec:
    session = Session.objects.select_related("volume", "user", "host").get(pk=row.id)
    volume, hidden = session.volume, secrets.for_session(session)
    plain = variables.for_session(session, but_not=hidden.variables)
    return protocol.SessionSpec(
        workload=_workload(session),
        workspace_id=volume.id,
        project_id=volume.project_id,
        home=volume.home_of(session.user_id),
        of_participant=volume.of_participant,
        image=volume.image_id,
        image_version=volume.image_version,
        environment_epoch=volume.environment_epoch,
        source=volume.source,
        requirements_file=volume.requirements_file,
        pip_packages=volume.pip_packages,
        partition=protocol.Partition(first=row.allocation__first_ipu, count=session.ipu_count),
        cores=session.cores,
        memory_bytes=session.memory_limit_bytes,
        environment=plain | image_variables(volume.image_id, _image_alias(session)),
        secrets=hidden.variables,
        git_credentials=hidden.git_credentials,
        git_keys=git_keys.for_session(session),
        author=protocol.Author(name=session.user.get_username(), email=session.user.email),
    )


def _image_alias(session: Session) -> str:
    if session.kind == Kind.DEPLOYMENT:
        return session.volume.version.image_alias
    return session.worker.job.plan.image_alias if session.worker else session.workspace.image_alias


def _workload(session: Session) -> protocol.Workload:
    match Kind(session.kind):
        case Kind.NOTEBOOK:
            return protocol.NotebookWorkload.model_validate({"interface": session.workspace.interface})
        case Kind.FILES:
            return protocol.FilesWorkload.model_validate({"interface": session.workspace.interface})
        case Kind.JOB:
            assert session.worker
            job = session.worker.job
            return job.plan.workload(job.name, session.worker.number)
        case Kind.DEPLOYMENT:
            version = session.volume.version
            command = servers.command_for(
                version.server, version.path, version.command, version.deployment.model_name
            )
            return protocol.DeploymentWorkload(command=command)


def _checks(host: Host) -> list[protocol.CheckOrder]:
    """Hand out waiting sessions' repositories, so that nobody waits hours to learn of a misspelt address."""
    unchecked = (
        Session.objects.filter(queue_entry__source_checked=False, volume__filled=False)
        .exclude(volume__repository="")
        .select_related("volume")
        .order_by("created_at")
    )
    if host.only_administrators:
        unchecked = unchecked.filter(user__is_superuser=True)
    taken = list(unchecked.filter(queue_entry__checking_host=host))
    if host.state_at(timezone.now()) == "ready":
        for session in unchecked.filter(queue_entry__checking_host=None)[
            : max(0, CHECKS_AT_ONCE - len(taken))
        ]:
            if QueueEntry.objects.filter(session=session, checking_host=None).update(checking_host=host):
                taken.append(session)
    return [
        protocol.CheckOrder(
            session_id=session.id,
            source=session.volume.source,
            git_credentials=secrets.for_session(session).git_credentials,
            git_keys=git_keys.for_session(session),
        )
        for session in taken
    ]
