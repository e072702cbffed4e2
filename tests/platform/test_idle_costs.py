"""What the control plane's background threads take while nothing happens."""

import subprocess
import sys
import time

from celery import Celery

from podbay.services.celery import Scheduler

KEEP_A_RESERVE_IN_ONE_MEGABYTE = """
import pathlib, sqlite3, sys, time
from podbay.services import database_reserve

database = sqlite3.connect(file := pathlib.Path(sys.argv[1]), isolation_level=None)
database.execute("PRAGMA journal_mode = WAL")
database.execute("PRAGMA hard_heap_limit = 1000000")  # for the whole process
database_reserve.keep(file)
free_bytes = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
while database.execute(free_bytes).fetchone()[0] < database_reserve.SPARE_BYTES:
    time.sleep(0.05)
"""


def test_the_timetable_sleeps_until_a_task_is_due():
    app = Celery(broker="memory://", set_as_current=False, fixups=[])
    app.conf.beat_schedule = {"tick": {"task": "tick", "schedule": 0.05}}
    scheduler, looks = Scheduler(app), 0
    while scheduler.schedule["tick"].total_run_count < 5:
        time.sleep(max(scheduler.tick(), 0))
        looks += 1
    assert looks <= 20


def test_the_databases_reserve_is_written_in_little_memory(tmp_path):
    command = [sys.executable, "-c", KEEP_A_RESERVE_IN_ONE_MEGABYTE, tmp_path / "podbay.sqlite3"]
    kept = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (kept.returncode, kept.stderr) == (0, "")
