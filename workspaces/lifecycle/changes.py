"""What every change is made of: a turn at the lock, a compare-and-set, and an event."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction

from workspaces import news
from workspaces.models import Event, Host, Session, State, Workspace
from workspaces.models.people import User

audit_log = logging.getLogger("workspaces.audit")

_LOCK_KEY = int.from_bytes(b"podbay")

_NEXT_STATES = {
    State.QUEUED: {State.STARTING, State.STOPPED, State.FAILED},
    State.STARTING: {State.QUEUED, State.RUNNING, State.STOPPING, State.STOPPED, State.FAILED},
    State.RUNNING: {State.STOPPING, State.STOPPED, State.FAILED},
    State.STOPPING: {State.STOPPED, State.FAILED},
}


class LostRace(RuntimeError):
    """A row changed under the lock, so somebody wrote without taking it."""


@contextmanager
def exclusive() -> Iterator[None]:
    """A transaction beside which no other change runs. SQLite's immediate transactions already are."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK_KEY])
        yield


def change_state(session: Session, state: State, *, actor: User | None = None, **fields: Any) -> None:
    if state not in _NEXT_STATES.get(State(session.state), ()):
        raise ValueError(f"A {session.state} session cannot become {state}.")
    host = session.host
    amend(session, state=state, **fields)
    details = {name: fields[name] for name in ("end_reason", "message") if fields.get(name)}
    record(f"session.{state}", actor=actor, session=session, host=host, **details)
    if host:
        news.wake_host(host.name, session.id)


def amend(session: Session, **fields: Any) -> None:
    """Change a session only if it is still in the state in which it was read."""
    if fields and not Session.objects.filter(pk=session.pk, state=session.state).update(**fields):
        raise LostRace(f"Session {session.pk} is no longer {session.state}.")
    for name, value in fields.items():
        setattr(session, name, value)
    news.sessions_changed(session.id)


def record(
    kind: str,
    *,
    actor: User | None = None,
    session: Session | None = None,
    workspace: Workspace | None = None,
    host: Host | None = None,
    **data: object,
) -> None:
    workspace_id = session.workspace_id if session else workspace.id if workspace else None
    event = Event.objects.create(
        kind=kind, actor=actor, session=session, workspace_id=workspace_id, host=host, data=data
    )
    fields = {
        "event_id": event.pk,
        "actor": actor and actor.get_username(),
        "host": host and host.name,
        "workspace_id": workspace_id,
        "session_id": event.session_id,
        "details": data,
    }
    transaction.on_commit(lambda: audit_log.info(kind, extra=fields))
