"""Name who stopped each session that has ended."""

from typing import Any

from django.conf import settings
from django.db import migrations


def name_them(apps: Any, schema_editor: Any) -> None:
    """Every member reads these messages, and "You" meant the person who had started the session."""
    sessions = apps.get_model("workspaces", "Session").objects
    for user in apps.get_model(settings.AUTH_USER_MODEL).objects.all():
        for deed in ("stopped it.", "took it out of the queue."):
            sessions.filter(user=user, message=f"You {deed}").update(message=f"{user.username} {deed}")


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0005_sandbox_certificates")]

    operations = [migrations.RunPython(name_them, migrations.RunPython.noop)]
