"""Keeps a person's own secrets out of the workspaces that they got from somebody else before there were any."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F


def withhold(apps: Apps, schema_editor: object) -> None:
    Event, Volume, Consent = (apps.get_model("workspaces", name) for name in ("Event", "Volume", "Consent"))
    made = Event.objects.filter(kind__in=["workspace.created", "workspace.forked"], volume__isnull=False)
    of_others = {str(id) for id in made.exclude(actor=F("volume__owner")).values_list("volume", flat=True)}
    owners = {str(id): owner for id, owner in Volume.objects.values_list("id", "owner")}
    for id, data in made.filter(kind="workspace.forked").order_by("id").values_list("volume", "data"):
        if data.get("source") in of_others or owners.get(data.get("source")) != owners[str(id)]:
            of_others.add(str(id))
    refusals = [Consent(volume_id=id, user_id=owners[id], given=False) for id in of_others]
    Consent.objects.bulk_create(refusals, ignore_conflicts=True, batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0016_groups")]
    operations = [migrations.RunPython(withhold, migrations.RunPython.noop)]
