"""The control plane under load: `python -m tests.benchmarks fleet`. docs/performance.md has the method.

Each scenario runs in a process of its own, with a new database.
"""

import json
import subprocess
import sys


def measure(runs):
    """Run every scenario, and give the lines of a report."""
    return [
        "",
        *_table(
            "200 hosts and 3,000 queued sessions. Targets: API p95 100 ms and 200 ms.",
            {"3,000 live": _run("load", 15), "10,000 live": _run("load", 50)},
        ),
        *_table(
            "1,000 idle event streams. Target: 10% of a core.",
            {"SQLite": _run("streams", "sqlite"), "PostgreSQL": _run("streams", "postgresql")},
        ),
        *_table(
            "Ten times the history, on PostgreSQL. Target: 1.5 times the time.",
            {"36 days": _run("history", 36), "360 days": _run("history", 360)},
        ),
    ]


def _run(scenario, argument):
    command = [sys.executable, "-m", f"{__name__}.{scenario}", str(argument)]
    return json.loads(subprocess.check_output(command, timeout=1200))


def _table(title, columns):
    yield title
    yield f"  {'':48}" + "".join(f"{heading:>14}" for heading in columns)
    for name in next(iter(columns.values())):
        yield f"  {name:48}" + "".join(f"{figures[name]:14.1f}" for figures in columns.values())
