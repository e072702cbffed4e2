"""Reaching the database from a command, which must leave no trace on a machine that has none."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import OperationalError, connection

from podbay.services.boot import setup_django
from podbay.settings.config import Config
from workspaces.errors import Conflict


def setup_django_without_files() -> None:
    """Set Django up for work that signs nothing. Its settings would otherwise make the secret key's file."""
    if not os.environ.get("PODBAY_SECRET_KEY"):
        os.environ["PODBAY_SECRET_KEY"] = secrets.token_urlsafe(48)
    setup_django()


def sqlite_file(config: Config) -> Path:
    return config.control_dir / "podbay.sqlite3"


def has_tables(config: Config) -> bool:
    """Connecting to SQLite would create its file, so that is looked for first."""
    if not config.database_url and not sqlite_file(config).exists():
        return False
    return bool(connection.introspection.table_names())


@contextmanager
def direct_connection() -> Iterator[None]:
    """Without the pool, which would hide why a connection fails behind half a minute of waiting."""
    connection.settings_dict["OPTIONS"].pop("pool", None)
    try:
        yield
    except OperationalError as error:
        cause = " ".join(str(error).splitlines()[:1])
        raise Conflict(
            "database_unavailable",
            f"The database cannot be used: {cause}.",
            "Check that it runs and has room, and check PODBAY_DATABASE_URL and PODBAY_DATA_DIR.",
        ) from None
    finally:
        connection.close()


def no_installation(config: Config) -> Conflict:
    """Make the refusal for a command that finds no database."""
    where = "The database is empty" if config.database_url else f"There is no database in {config.data_dir}"
    return Conflict(
        "no_installation", f"{where}.", "Check --data-dir and PODBAY_DATABASE_URL, or start Podbay first."
    )
