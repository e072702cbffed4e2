"""The audit log."""

import logging

from django.db import transaction

from workspaces.access.users import User
from workspaces.models import Event, Host, Session, Workspace

audit_log = logging.getLogger("workspaces.audit")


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
