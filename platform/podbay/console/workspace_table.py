"""The table of workspaces, which the first page and a project's page share."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Exists, F, OuterRef, When
from django.db.models.functions import Lower

from podbay.console.pages import Request
from podbay.console.tables import table_of
from workspaces.access import permissions
from workspaces.models import Session, State, Workspace
from workspaces.projects.models import WorkspaceQuerySet

_ITS_SESSIONS = Session.objects.filter(volume=OuterRef("pk"))
_COLUMNS: dict[str, Any] = {
    "name": Lower("name"),
    "owner": Lower("owner__username"),
    "machine": F("machine_type__ipus"),
    "state": Case(
        When(Exists(_ITS_SESSIONS.filter(state=State.RUNNING)), then=0),
        When(Exists(_ITS_SESSIONS.live()), then=1),
        default=2,
    ),
}
_SEARCHED = ("name", "owner__username", "owner__first_name", "project__name", "repository")


@dataclass(frozen=True)
class Row:
    """A workspace, and which buttons its reader gets."""

    workspace: Workspace
    session: Session | None
    may_use: bool
    may_enter: bool


def workspace_table(request: Request, workspaces: WorkspaceQuerySet) -> dict[str, Any]:
    """Give what `parts/workspace_table.html` draws, in the same few queries however many there are."""
    table = table_of(
        request, workspaces.with_sessions(), columns=_COLUMNS, default="state", searched=_SEARCHED
    )
    user, roles, rows = request.user, permissions.roles_of(request.user), []
    for workspace in table.page:
        role, session = roles.get(workspace.project_id), workspace.session
        may_enter = bool(
            session and session.state == State.RUNNING and permissions.may_enter(role, user, session)
        )
        rows.append(Row(workspace, session, permissions.may_use(role, user, workspace), may_enter))
    return {"table": table, "rows": rows}
