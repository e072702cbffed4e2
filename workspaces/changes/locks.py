"""The lock."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

_LOCK_KEY = int.from_bytes(b"podbay")


@contextmanager
def exclusive() -> Iterator[None]:
    """A transaction beside which no other change runs. SQLite's immediate transactions already are."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK_KEY])
        yield
