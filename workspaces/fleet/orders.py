"""Tell a host what should be."""

from django.conf import settings
from django.utils import timezone

from workspaces import protocol
from workspaces.changes.locks import exclusive
from workspaces.models import Host, Installation, Session, State, Workspace
from workspaces.policy import policy
from workspaces.projects import secrets
from workspaces.quotas import allowances
from workspaces.storage import storage_tasks

CHECKS_AT_ONCE = 2
REPORTS_A_SECOND = 20


def orders_for(host: Host, *, with_pinned_images: bool = False) -> protocol.Orders:
    placed = Session.objects.with_sandbox().filter(host=host)
    sessions = list(placed.order_by())
    if not all(session.ordered for session in sessions):
        # Marked before it is sent: from here on, only this host can say that it has no such sandbox.
        with exclusive():
            placed.update(ordered=True)
            sessions = list(placed.order_by())
    disk_quotas = allowances.disk_quotas([session.workspace_id for session in sessions])
    return protocol.Orders(
        installation=Installation.current().label,
        host=host.name,
        broker_url=settings.HOST_BROKER_URL or None,
        sync_seconds=_sync_seconds(),
        sessions=[_order(session, disk_quotas.get(session.workspace_id)) for session in sessions],
        checks=_checks(host),
        chores=storage_tasks.chores_for(host),
        pinned_images=_pinned_images() if with_pinned_images else None,
    )


def _pinned_images() -> list[str]:
    """Of every pool, since a workspace may move, and of the trash, since it may come back."""
    pinned = Workspace.objects.stored().filter(image__custom=False).exclude(image_version="")
    return [
        f"{name}:{version}"
        for name, version in pinned.order_by().values_list("image", "image_version").distinct()
    ]


def _sync_seconds() -> float:
    """A large fleet reports less often when it has no news, so that its reports do not crowd people out."""
    spread = Host.objects.in_fleet().count() / REPORTS_A_SECOND
    return max(policy.sync_seconds, min(spread, policy.host_silence_seconds / 2))


def _order(session: Session, disk_quota: int | None) -> protocol.SessionOrder:
    starting = session.state == State.STARTING
    return protocol.SessionOrder(
        id=session.id,
        wanted="start" if starting else "run" if session.state == State.RUNNING else "stop",
        spec=_spec(session) if starting else None,
        time_limit_seconds=session.time_limit_seconds,
        idle_limit_seconds=None if session.worker_id else policy.idle_limit_seconds or None,
        disk_quota_bytes=disk_quota,
    )


def _spec(session: Session) -> protocol.SessionSpec:
    workspace = session.workspace
    hidden = secrets.opened(session)
    return protocol.SessionSpec(
        workload=_workload(session),
        workspace_id=workspace.id,
        project_id=workspace.project_id,
        home=workspace.home_of(session.user_id),
        image=workspace.image_id,
        image_version=workspace.image_version,
        environment_epoch=workspace.environment_epoch,
        source=workspace.source,
        requirements_file=workspace.requirements_file,
        pip_packages=workspace.pip_packages,
        partition=protocol.Partition(first=session.first_ipu, count=session.ipu_count),
        cores=session.cores,
        memory_bytes=session.memory_limit_bytes,
        secrets=hidden.variables,
        git_credentials=hidden.git_credentials,
        author=protocol.Author(name=session.user.get_username(), email=session.user.email),
    )


def _workload(session: Session) -> protocol.Workload:
    if session.worker:
        return protocol.JobWorkload(command=session.worker.job.plan.command)
    with_jupyter = protocol.FilesWorkload if session.files_only else protocol.NotebookWorkload
    return with_jupyter(interface=session.workspace.interface)


def _checks(host: Host) -> list[protocol.CheckOrder]:
    """Nobody should wait for hours only to learn that their address was misspelt."""
    unchecked = Session.objects.waiting().filter(source_checked=False)
    if not unchecked.exists():
        return []
    unchecked = (
        unchecked.filter(workspace__filled=False).exclude(workspace__repository="").order_by("created_at")
    )
    if host.only_administrators:
        unchecked = unchecked.filter(user__is_superuser=True)
    mine = list(unchecked.filter(checking_host=host))
    if host.state_at(timezone.now()) == "ready":
        for session in unchecked.filter(checking_host=None)[: max(0, CHECKS_AT_ONCE - len(mine))]:
            if Session.objects.filter(pk=session.pk, checking_host=None).update(checking_host=host):
                mine.append(session)
    return [
        protocol.CheckOrder(
            session_id=session.id,
            source=session.workspace.source,
            git_credentials=secrets.opened(session).git_credentials,
        )
        for session in mine
    ]
