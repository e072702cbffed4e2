"""Room that is kept for the database, so that people can sign in and delete files when the disk is full."""

import logging
import sqlite3
import threading
import time
from pathlib import Path

from workspaces import disks
from workspaces.errors import Conflict

log = logging.getLogger(__name__)

SPARE_BYTES = 6 * disks.MIB  # more than SQLite's log grows to before it is used again from its start
LOOK_SECONDS = 30

# In small rows, as the process would keep the memory that one large row took.
_ROWS = 96
_FILL = f"""
    CREATE TABLE IF NOT EXISTS podbay_reserve AS
    WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {_ROWS})
    SELECT zeroblob({SPARE_BYTES // _ROWS}) FROM counter
"""


def make_room_to_start(control_dir: Path) -> None:
    """Give up the files that were kept in reserve, if the disk is full."""
    if not control_dir.is_dir() or not disks.is_full(control_dir):
        return
    for _ in range(disks.Reserve.PIECES):
        disks.Reserve(control_dir).release()
    if disks.is_full(control_dir):
        detail = f"Disk full: {control_dir.parent} has no room for Podbay to start."
        raise Conflict("disk_full", detail, "Free some space on that disk, and start again.")


def keep(sqlite_file: Path) -> None:
    """Keep the reserves filled: pages inside the database, and files beside it for the next start."""
    threading.Thread(target=_keep, args=[sqlite_file], daemon=True).start()


def _keep(sqlite_file: Path) -> None:
    # Never closed, as SQLite deletes its log with the last connection, and would need room for a new one.
    database = sqlite3.connect(sqlite_file, timeout=60, isolation_level=None)
    database.execute("PRAGMA cache_size = 16")  # pages, for it reads nothing twice
    while True:
        try:
            _set_pages_aside(database, sqlite_file)
            disks.Reserve(sqlite_file.parent).fill()
        except (OSError, sqlite3.Error) as error:
            log.warning("No room could be set aside for the database: %s", error)
        time.sleep(LOOK_SECONDS)


def _set_pages_aside(database: sqlite3.Connection, file: Path) -> None:
    """Fill pages and free them. SQLite keeps them in its file and its log, out of other writers' reach."""
    [pages, page_bytes] = database.execute("SELECT * FROM pragma_freelist_count, pragma_page_size").fetchone()
    has_enough = min(2 * pages * page_bytes, Path(f"{file}-wal").stat().st_size) >= SPARE_BYTES
    if not has_enough and disks.bytes_left(file.parent).free > 3 * SPARE_BYTES:
        database.execute(_FILL)
        database.execute("DROP TABLE podbay_reserve")
        database.execute("PRAGMA wal_checkpoint")
