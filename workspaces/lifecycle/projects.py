"""Projects and quotas."""

from workspaces.lifecycle.changes import exclusive, record
from workspaces.limits import Limits
from workspaces.models import Membership, Project, Quota
from workspaces.models.people import User


@exclusive()
def personal_project(user: User) -> Project:
    project, made = Project.objects.get_or_create(personal_for=user, defaults={"name": user.get_username()})
    if made:
        Membership.objects.create(project=project, user=user)
    return project


@exclusive()
def set_quota(holder: User | Project, limits: Limits, *, actor: User | None) -> None:
    """Applies to later starts; sessions that already run keep their IPUs."""
    key = "project" if isinstance(holder, Project) else "user"
    Quota.objects.update_or_create(vars(limits), None, **{key: holder})
    details = {key: str(holder), **vars(limits)}
    record("quota.changed", actor=actor, **details)
