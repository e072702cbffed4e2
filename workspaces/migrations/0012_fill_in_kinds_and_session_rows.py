"""Give volumes and sessions their kinds, and live sessions the rows for their part of life."""

from typing import Any

from django.db import migrations
from django.db.models import F

BATCH = 500


def split_workspaces_from_volumes(apps: Any, schema_editor: Any) -> None:
    volumes, Workspace = apps.get_model("workspaces", "Volume").objects, apps.get_model("workspaces", "NewWorkspace")
    volumes.filter(for_job=True).update(kind="job")
    rows = volumes.filter(for_job=False).values(
        "machine_type_id", "time_limit_seconds", "interface", "image_alias", volume_ptr_id=F("id")
    )
    Workspace.objects.bulk_create((Workspace(**row) for row in rows), BATCH)


def name_kinds_and_asked_times(apps: Any, schema_editor: Any) -> None:
    sessions = apps.get_model("workspaces", "Session").objects
    sessions.filter(files_only=True).update(kind="files")
    sessions.filter(worker__isnull=False).update(kind="job")
    sessions.update(asked_seconds=F("time_limit_seconds") - F("extended_seconds"))
    for event in apps.get_model("workspaces", "Event").objects.filter(kind="session.shortened"):
        sessions.filter(pk=event.session_id).update(asked_seconds=event.data["asked"])


def make_rows_of_live_sessions(apps: Any, schema_editor: Any) -> None:
    live = apps.get_model("workspaces", "Session").objects.exclude(state__in=["stopped", "failed"])

    def make(model_name: str, rows: Any, **constants: Any) -> None:
        model = apps.get_model("workspaces", model_name)
        made = (model(session_id=row.pop("id"), **row, **constants) for row in rows)
        model.objects.bulk_create(made, BATCH)

    planned = ("latest_start", "planned_host", "planned_first_ipu")
    checks = ("source_checked", "checking_host_id", "leaving_host_id")
    waiting = live.filter(host=None)
    make("QueueEntry", waiting.values("id", *planned, *checks, position=F("queue_position"), rank=F("queue_rank")))
    make("Allocation", live.exclude(host=None).values("id", "host_id", "first_ipu", "ordered", "unobservable"))
    serving = live.exclude(port=None).values("id", "address", "port", "certificate", token=F("jupyter_token"))
    make("Endpoint", serving, name="jupyter")


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0011_volumes_and_storage_tasks")]

    operations = [
        migrations.RunPython(split_workspaces_from_volumes),
        migrations.RunPython(name_kinds_and_asked_times),
        migrations.RunPython(make_rows_of_live_sessions),
    ]
