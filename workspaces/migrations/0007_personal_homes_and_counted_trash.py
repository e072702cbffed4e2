"""Fields for personal homes, shared sessions, a counted trash and full disks."""

from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0006_name_who_stopped_a_session"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField("host", "disk_full", models.BooleanField(default=False)),
        migrations.AddField("project", "readings", models.JSONField(default=dict)),
        migrations.AddField("session", "shared", models.BooleanField(default=False)),
        migrations.AddField(
            "workspace",
            "common_home_owner",
            models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+"),
        ),
        migrations.AddField("workspace", "common_home_shared", models.BooleanField(default=False)),
        migrations.AddField("workspace", "copy_problem", models.TextField(default="")),
        migrations.AddField("workspace", "purged_at", models.DateTimeField(null=True)),
        migrations.AddIndex(
            "workspace",
            models.Index(
                name="trash",
                fields=["deleted_at"],
                condition=models.Q(deleted_at__isnull=False, purged_at=None),
            ),
        ),
    ]
