"""Writing to the audit log."""

import logging

from django.db import transaction

from workspaces.access.users import User
from workspaces.models import Event, Host, Session, Volume

audit_log = logging.getLogger("workspaces.audit")


def record(
    kind: str,
    *,
    actor: User | None = None,
    session: Session | None = None,
    volume: Volume | None = None,
    host: Host | None = None,
    **data: object,
) -> None:
    """Add an entry to the audit log, and to the service's own log once the transaction has committed."""
    volume_id = volume.id if volume else None
    if session:
        volume_id = session.volume_id
    event = Event.objects.create(
        kind=kind, actor=actor, session=session, volume_id=volume_id, host=host, data=data
    )
    fields = {
        "event_id": event.pk,
        "actor": actor.get_username() if actor else None,
        "host": host.name if host else None,
        "workspace_id": volume_id,
        "session_id": event.session_id,
        "details": data,
    }
    transaction.on_commit(lambda: audit_log.info(kind, extra=fields))
