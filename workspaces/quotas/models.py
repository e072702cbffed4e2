"""The quotas that administrators have set."""

from django.conf import settings
from django.db import models


class Quota(models.Model):
    """A person's or a project's own limits. An empty field means the default, which for a project is none."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="quota")
    project = models.OneToOneField("Project", models.CASCADE, null=True, related_name="quota")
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
