"""Keeping one bad row from holding up all the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError

log = logging.getLogger(__name__)


@contextmanager
def failure_logged(doing: str) -> Iterator[None]:
    """Log an error and go on, unless it is the database that is in trouble."""
    try:
        yield
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        log.exception("%s failed", doing)
