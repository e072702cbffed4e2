"""Start Django outside `manage.py`."""

import os

import django


def setup_django() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "podbay.settings.django")
    django.setup()
