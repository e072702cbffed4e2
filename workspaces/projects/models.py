"""Projects, their members and secrets, and quotas."""

import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.access.sealing import unseal
from workspaces.access.users import User


class Role(models.TextChoices):
    VIEWER = "viewer"
    EDITOR = "editor"
    OWNER = "owner"

    @property
    def and_above(self) -> "list[Role]":
        return list(Role)[list(Role).index(self) :]


class ProjectQuerySet(models.QuerySet["Project"]):
    def visible_to(self, user: User) -> "ProjectQuerySet":
        """Each with the user's `role` in it."""
        return self.filter(memberships__user=user).annotate(role=models.F("memberships__role"))

    def open_to(self, user: User, role: Role) -> "ProjectQuerySet":
        return self.filter(memberships__user=user, memberships__role__in=role.and_above)


class Project(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=150)
    personal_for = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="personal_project"
    )
    created_at = models.DateTimeField(default=timezone.now)

    # Of its /storage. The pool is blank until something has been put there.
    storage_pool = models.CharField(max_length=63, default="")
    disk_bytes = models.PositiveBigIntegerField(default=0)  # in all pools
    readings = models.JSONField(default=dict)  # the latest `ProjectReading` in each pool

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name

    def bytes_in(self, pool: str) -> int:
        return self.readings.get(pool, {}).get("disk_bytes", 0)


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role, default=Role.OWNER)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership")]


class Secret(models.Model):
    """A variable of the project's sessions. With `git_url`, Git also signs in there with it."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="secrets")
    name = models.CharField(max_length=100)
    sealed = models.TextField()
    git_url = models.CharField(max_length=1100, default="")
    # Whoever pasted it inside a repository's address, and so never chose to share it.
    only_for = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_secret_per_name")]

    @property
    def is_readable(self) -> bool:
        return unseal(self.sealed) is not None


class Quota(models.Model):
    """An empty field means the operator's default for a user, and no limit for a project."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="quota")
    project = models.OneToOneField(Project, models.CASCADE, null=True, related_name="quota")
    ipus = models.PositiveIntegerField(null=True)
    ipu_hours = models.FloatField(null=True)
    workspaces = models.PositiveIntegerField(null=True)
    disk_bytes = models.PositiveBigIntegerField(null=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                name="quota_has_one_holder",
                condition=models.Q(user__isnull=True, project__isnull=False)
                | models.Q(user__isnull=False, project__isnull=True),
            )
        ]
