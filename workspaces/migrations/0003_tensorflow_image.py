"""Offer the TensorFlow image."""

from typing import Any

from django.db import migrations


def fill(apps: Any, schema_editor: Any) -> None:
    images = apps.get_model("workspaces", "Image").objects
    images.get_or_create(name="tensorflow", defaults={"description": "Keras on TensorFlow 2.6 and Python 3.9"})


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0002_catalogue")]
    operations = [migrations.RunPython(fill)]
