"""What held the files of workspaces and of jobs' workers alike becomes the volume."""

from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0010_personal_tokens"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint("session", "one_sandbox_per_workspace"),
        migrations.RemoveConstraint("session", "one_place_per_workspace"),
        migrations.RemoveConstraint("move", "one_move_per_workspace"),
        migrations.RenameModel("Workspace", "Volume"),
        migrations.RenameModel("Chore", "StorageTask"),
        *(
            migrations.RenameField(model, "workspace", "volume")
            for model in ("download", "event", "move", "session", "storagetask", "worker")
        ),
        migrations.AddField(
            "volume",
            "kind",
            models.CharField(choices=[("workspace", "Workspace"), ("job", "Job")], default="workspace", max_length=16),
        ),
        # Its index would have the name of the volume's, which goes later.
        migrations.CreateModel(
            "NewWorkspace",
            [
                (
                    "volume_ptr",
                    models.OneToOneField(
                        "workspaces.volume",
                        models.CASCADE,
                        auto_created=True,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("machine_type", models.ForeignKey("workspaces.machinetype", models.PROTECT, related_name="+")),
                ("time_limit_seconds", models.PositiveIntegerField()),
                (
                    "interface",
                    models.CharField(
                        choices=[("lab", "JupyterLab"), ("notebook", "Jupyter Notebook")], default="lab", max_length=16
                    ),
                ),
                ("image_alias", models.CharField(default="", max_length=255)),
            ],
        ),
        migrations.AddField(
            "session",
            "kind",
            models.CharField(
                choices=[("notebook", "Notebook"), ("files", "Files"), ("job", "Job")], default="notebook", max_length=16
            ),
        ),
        migrations.AddField("session", "asked_seconds", models.PositiveIntegerField(default=0), preserve_default=False),
        migrations.CreateModel(
            "QueueEntry",
            [
                (
                    "session",
                    models.OneToOneField(
                        "workspaces.session", models.CASCADE, primary_key=True, related_name="queue_entry", serialize=False
                    ),
                ),
                ("position", models.PositiveIntegerField(null=True)),
                ("rank", models.PositiveBigIntegerField(null=True)),
                ("latest_start", models.DateTimeField(null=True)),
                ("planned_host", models.CharField(default="", max_length=63)),
                ("planned_first_ipu", models.PositiveSmallIntegerField(default=0)),
                ("source_checked", models.BooleanField(db_index=True, default=False)),
                ("checking_host", models.ForeignKey("workspaces.host", models.PROTECT, null=True, related_name="+")),
                ("leaving_host", models.ForeignKey("workspaces.host", models.PROTECT, null=True, related_name="+")),
            ],
        ),
        migrations.CreateModel(
            "Allocation",
            [
                (
                    "session",
                    models.OneToOneField(
                        "workspaces.session", models.CASCADE, primary_key=True, related_name="allocation", serialize=False
                    ),
                ),
                ("host", models.ForeignKey("workspaces.host", models.PROTECT, related_name="allocations")),
                ("first_ipu", models.PositiveSmallIntegerField()),
                ("ordered", models.BooleanField(default=False)),
                ("unobservable", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            "Endpoint",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("session", models.ForeignKey("workspaces.session", models.CASCADE, related_name="endpoints")),
                ("name", models.CharField(max_length=16)),
                ("address", models.CharField(max_length=253)),
                ("port", models.PositiveIntegerField()),
                ("token", models.CharField(max_length=128)),
                ("certificate", models.TextField(default="")),
            ],
        ),
    ]
