"""Deleting a project, getting it back, and removing it for good."""

from collections import Counter
from datetime import timedelta

from django.utils import timezone

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.failures import failure_logged
from workspaces.changes.locks import locked, placement_locked
from workspaces.errors import NotFound
from workspaces.jobs import actions as jobs
from workspaces.models import GitKey, Project, Role, Session, StorageTask, Volume
from workspaces.policy import policy
from workspaces.projects.actions import require_shared
from workspaces.projects.models import ProjectQuerySet
from workspaces.protocol import EndReason
from workspaces.quotas import allowances
from workspaces.sessions import actions as sessions
from workspaces.storage import storage_tasks, trash


def delete(project: Project, *, actor: User) -> None:
    """Stop all that runs in a project, and put it in the trash with everything in it. Only an owner may."""
    with locked(projects=[project.id]):
        permissions.require(actor, project.id, Role.OWNER)
        require_shared(project, "A personal project lasts as long as its account.")
        discard(project, actor=actor)


def discard(project: Project, *, actor: User) -> None:
    """Do as `delete`, and check no permission. The caller holds the project's lock."""
    now, message = timezone.now(), "Its project was deleted."
    Project.objects.filter(pk=project.pk).update(deleted_at=now)
    project.volumes.kept().update(deleted_at=now)  # the very same moment, by which `restore` knows them
    for job in project.jobs.kept():
        jobs.give_up(job, message, actor=actor)
    with placement_locked():
        project.reservations.all().delete()
    sessions.stop_all(Session.objects.filter(volume__project=project), EndReason.USER, message, actor=actor)
    record("project.deleted", actor=actor, project=project.name)


def restore(project: Project, *, actor: User) -> None:
    """Bring a project back with its members and its work, if their quotas of workspaces have room."""
    owners = set(project.volumes.stored().values_list("owner", flat=True))
    with locked(users=owners, projects=[project.id]):
        current = Project.objects.in_trash_of(actor).filter(pk=project.pk).first()
        if current is None:
            raise NotFound("project in the trash")
        volumes = current.volumes.stored().filter(deleted_at=current.deleted_at)
        workspaces = list(volumes.filter(kind=Volume.Kind.WORKSPACE).select_related("owner"))
        for owner, count in Counter(each.owner for each in workspaces).items():
            allowances.check_can_take_on(
                owner, workspaces=count, disk_bytes=0, remedy="Ask them to delete some"
            )
        volumes.update(deleted_at=None)
        Project.objects.filter(pk=project.pk).update(deleted_at=None)
        record("project.restored", actor=actor, project=project.name)


def purge(project: Project, *, actor: User) -> None:
    """Remove a deleted project for good."""
    if not _purge_if_among(Project.objects.in_trash_of(actor), project, actor):
        raise NotFound("project in the trash")


def empty(*, actor: User) -> None:
    """Remove for good all in the trash that is this person's to remove, projects included."""
    trash.empty(actor=actor)
    for project in (deleted := Project.objects.in_trash_of(actor)):
        _purge_if_among(deleted, project, actor)


def purge_expired() -> None:
    """Remove the projects whose time in the trash is over."""
    over = timezone.now() - timedelta(days=policy.trash_days)
    for project in (expired := Project.objects.filter(deleted_at__lte=over, purged_at=None)):
        with failure_logged(f"Purging project {project.id}"):
            _purge_if_among(expired, project, None)


def _purge_if_among(projects: ProjectQuerySet, project: Project, actor: User | None) -> bool:
    """Have hosts remove its files. Its row stays, with its name, for usage and the audit log."""
    with locked(projects=[project.id]):
        current = projects.filter(pk=project.pk).first()
        if current is None:
            return False
        trash.purge_all(Volume.objects.in_trash().filter(project=current), actor=actor)
        if any_volume := current.volumes.first():
            pools = {*current.readings, *current.volumes.values_list("storage_pool", flat=True)}
            for pool in pools - {""}:
                storage_tasks.add(StorageTask.Kind.PURGE_PROJECT, any_volume, pool=pool)
        current.jobs.kept().update(deleted_at=current.deleted_at)
        current.deployments.filter(deleted_at=None).update(deleted_at=current.deleted_at, key_digest=None)
        for rows in (
            current.memberships,
            current.secrets,
            current.variables,
            GitKey.objects.filter(project=current),
        ):
            rows.all().delete()
        Project.objects.filter(pk=current.pk).update(purged_at=timezone.now(), disk_bytes=0)
        record("project.left_trash", actor=actor, project=current.name)
        return True
