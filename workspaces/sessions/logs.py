"""Sessions' logs. They change no state, so writing one locks only its own session's row."""

from collections.abc import Mapping
from uuid import UUID

from django.db import transaction

from workspaces import protocol
from workspaces.changes import notifications
from workspaces.changes.bulk import set_each
from workspaces.changes.failures import failure_logged
from workspaces.models import LogChunk, Session

Chunks = Mapping[UUID, protocol.LogChunk]  # by session

_LENGTHS = Session.objects.with_sandbox().order_by().values_list("id", "log_length")


def append(chunks: Chunks) -> None:
    """Store what is new in each session's chunk.

    All go in one transaction, but for sessions that somebody is changing. Those are waited for one at a time,
    as waiting for a row while holding others could deadlock.
    """
    left = set(chunks)
    if len(left) > 1:
        with failure_logged("Storing a report's logs"):
            left -= _append(chunks, skip_locked=True)
    for session_id in left:
        with failure_logged(f"Storing the log of session {session_id}"):
            _append({session_id: chunks[session_id]}, skip_locked=False)


@transaction.atomic
def _append(chunks: Chunks, *, skip_locked: bool) -> set[UUID]:
    """Store chunks, and give the ids of the sessions that were dealt with."""
    lengths = dict(_LENGTHS.filter(pk__in=chunks).select_for_update(no_key=True, skip_locked=skip_locked))
    rows = []
    for session_id, length in lengths.items():
        chunk, room = chunks[session_id], protocol.MAX_LOG + protocol.MAX_LOG_CHUNK - length
        if text := chunk.text[max(0, length - chunk.offset) :][:room]:
            rows.append(LogChunk(session_id=session_id, end=length + len(text), text=text))
    if ends := {row.session_id: row.end for row in rows}:
        LogChunk.objects.bulk_create(rows)
        set_each(Session.objects.filter(pk__in=ends), "log_length", ends)
        notifications.sessions_changed(*ends)
    return set(lengths)
