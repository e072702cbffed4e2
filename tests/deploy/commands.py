"""`podbay` as an operator runs it, in a process of its own."""

import os
import subprocess
import sys


def run_python(*arguments, **settings):
    variables = {
        key: value for key, value in os.environ.items() if not key.startswith(("PODBAY_", "DJANGO_"))
    }
    variables |= {f"PODBAY_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-P", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)


def podbay(*arguments, status=0, **settings):
    """All that it printed. Keywords are settings, as `data_dir` for PODBAY_DATA_DIR."""
    done = run_python("-m", "podbay", *arguments, **settings)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout + done.stderr


def in_django(code, **settings):
    done = run_python(
        "-c", f"from podbay.services.boot import setup_django; setup_django()\n{code}", **settings
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
