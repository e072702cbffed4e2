"""Fails any test in which a change waits for locks out of order, which SQLite alone would never show."""

from contextlib import contextmanager
from weakref import WeakKeyDictionary

from django.db import connection, transaction

from workspaces.changes import locks

ORDER = ["Installation", "User", "Project", "Placement"]


def enforce(monkeypatch):
    held_by_transaction = WeakKeyDictionary()
    wait_for, take_placement = locks._wait_for, locks._take_placement

    def note(table, ids):
        outermost = next(block for block in connection.atomic_blocks if not block._from_testcase)
        held = held_by_transaction.setdefault(outermost, set())
        new = {(ORDER.index(table), id) for id in ids} - held
        # Within a table, only one statement takes its rows in a known order.
        assert not (new and held) or ORDER.index(table) > max(rank for rank, _ in held), (
            f"{table} is locked after {sorted({ORDER[rank] for rank, _ in held})}"
        )
        held |= new

    def checked_wait_for(model, ids):
        note(model.__name__, ids)
        wait_for(model, ids)

    def checked_take_placement(seen_version):
        note("Placement", [1])
        return take_placement(seen_version)

    monkeypatch.setattr(locks, "_wait_for", checked_wait_for)
    monkeypatch.setattr(locks, "_take_placement", checked_take_placement)


@contextmanager
def rolled_back():
    """Undo a block's changes. Locks are judged as if its transaction, which is the test's, were not there."""
    block = transaction.atomic()
    block._from_testcase = True
    with block:
        yield
        transaction.set_rollback(True)
