"""Drop the columns whose values now have rows of their own."""

from django.db import migrations

OF_VOLUMES = "for_job machine_type time_limit_seconds interface image_alias"
OF_SESSIONS = (
    "files_only extended_seconds sampled_at first_ipu ordered unobservable address port jupyter_token certificate "
    "queue_position queue_rank latest_start planned_host planned_first_ipu source_checked checking_host leaving_host"
)


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0012_fill_in_kinds_and_session_rows")]

    operations = [
        *(migrations.RemoveField("volume", name) for name in OF_VOLUMES.split()),
        *(migrations.RemoveField("session", name) for name in OF_SESSIONS.split()),
        migrations.RenameModel("NewWorkspace", "Workspace"),
    ]
