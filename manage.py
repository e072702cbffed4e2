#!/usr/bin/env python3
"""Django's own commands, for development. Run it with .venv/bin/python."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "podbay.settings.django")
    execute_from_command_line(sys.argv)
