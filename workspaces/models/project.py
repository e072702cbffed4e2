"""Projects, their members, and quotas."""

import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspaces.models.people import User


class ProjectQuerySet(models.QuerySet["Project"]):
    def visible_to(self, user: User) -> "ProjectQuerySet":
        return self.filter(memberships__user=user)


class Project(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=150)
    personal_for = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="personal_project"
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership")]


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
