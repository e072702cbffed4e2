"""The machine types and images that a new installation offers."""

from typing import Any

from django.db import migrations

GIB = 2**30
SIX_HOURS = 6 * 3600


def fill(apps: Any, schema_editor: Any) -> None:
    apps.get_model("workspaces", "Installation").objects.create(pk=1)
    machine_types = apps.get_model("workspaces", "MachineType").objects
    for name, ipus, cores, gib in [("CPU", 0, 2, 4), ("IPUx1", 1, 2, 8), ("IPUx4", 4, 8, 24), ("IPUx16", 16, 32, 96)]:
        machine_types.create(name=name, ipus=ipus, cores=cores, memory_bytes=gib * GIB, time_limit_seconds=SIX_HOURS)
    images = apps.get_model("workspaces", "Image").objects
    images.create(name="pytorch", description="PopTorch on PyTorch 2.0 and Python 3.9")
    images.create(name="poplar", description="A current Python and the IPU tools, with no framework")


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0001_initial")]
    operations = [migrations.RunPython(fill)]
