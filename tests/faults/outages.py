"""Parts that go away for a while. Each outage is a context manager, so that several can overlap."""

from contextlib import contextmanager
from functools import partial

from tests.support.small_disk import fill


@contextmanager
def killed(names, fleet):
    fleet.kill(*names)
    try:
        yield
    finally:
        fleet.start(*names)


@contextmanager
def database_down(fleet):
    """As after a crash: no checkpoint, and every connection dropped."""
    fleet.stop_database()
    try:
        yield
    finally:
        fleet.postgres.start()


@contextmanager
def host_cut_off(fleet):
    fleet.relay.cut()
    try:
        yield
    finally:
        fleet.relay.mend()


@contextmanager
def disk_filled(fleet):
    """A program outside Podbay takes every byte of the host's disk."""
    filler = fill(fleet.small_disk())
    try:
        yield
    finally:
        filler.unlink()


OUTAGES = {
    **{f"kill-{name}": partial(killed, [name]) for name in ("web", "gateway", "worker", "agent", "redis")},
    "restart-postgres": database_down,
    "cut-host-off": host_cut_off,
    "fill-disk": disk_filled,
}
