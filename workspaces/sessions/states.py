"""The one place where a session's state changes. Callers hold the lock of its project."""

from typing import Any

from workspaces.access.users import User
from workspaces.changes import notifications
from workspaces.changes.audit import record
from workspaces.models import Session, State

_NEXT_STATES = {
    State.QUEUED: {State.STARTING, State.STOPPED, State.FAILED},
    State.STARTING: {State.QUEUED, State.RUNNING, State.STOPPING, State.STOPPED, State.FAILED},
    State.RUNNING: {State.STOPPING, State.STOPPED, State.FAILED},
    State.STOPPING: {State.STOPPED, State.FAILED},
}


class LostRace(RuntimeError):
    """A session's state changed under the lock, so somebody wrote without taking it."""


def change_state(session: Session, state: State, *, actor: User | None = None, **fields: Any) -> None:
    """Move a session to its next state, record that, and wake its host."""
    if state not in _NEXT_STATES.get(State(session.state), ()):
        raise ValueError(f"A {session.state} session cannot become {state}.")
    host = session.host
    update_session(session, state=state, **fields)
    details = {name: fields[name] for name in ("end_reason", "message") if fields.get(name)}
    record(f"session.{state}", actor=actor, session=session, host=host, **details)
    if host:
        notifications.wake_host(host.name, session.id)


def update_session(session: Session, **fields: Any) -> None:
    """Change a session if it is still in the state in which it was read, and tell its followers."""
    if fields and not Session.objects.filter(pk=session.pk, state=session.state).update(**fields):
        raise LostRace(f"Session {session.pk} is no longer {session.state}.")
    for name, value in fields.items():
        setattr(session, name, value)
    notifications.sessions_changed(session.id)
