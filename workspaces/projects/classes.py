"""What those who teach do to all of a project's participants at once."""

from dataclasses import dataclass, field

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.errors import Conflict
from workspaces.models import Project, Session, State, Volume
from workspaces.protocol import EndReason
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions
from workspaces.sessions.models import SessionQuerySet


@dataclass
class Outcome:
    """How many sessions it was done to, and why not to the others."""

    done: int = 0
    refused: list[str] = field(default_factory=list)


def participants_sessions(project: Project) -> SessionQuerySet:
    """Select the sessions of participants' workspaces that are queued, starting or running."""
    theirs = project.volumes.filter(kind=Volume.Kind.WORKSPACE, of_participant=True)
    return Session.objects.active().filter(volume__in=theirs)


def stop_all(project: Project, *, actor: User) -> Outcome:
    """Stop every participant's workspace."""
    permissions.require(actor, project.id)
    outcome = Outcome(participants_sessions(project).count())
    sessions.stop_all(participants_sessions(project), EndReason.USER, actor=actor)
    return outcome


def extend_all(project: Project, seconds: int, *, actor: User) -> Outcome:
    """Give more time to every participant's running session that can have it."""
    permissions.require(actor, project.id)
    extensions.check_seconds(seconds)
    outcome = Outcome()
    for session in (
        participants_sessions(project).filter(state=State.RUNNING).select_related("volume", "user")
    ):
        try:
            extensions.extend(session, seconds, actor=actor)
            outcome.done += 1
        except Conflict as refusal:
            outcome.refused.append(f"{session.volume} of {session.user}: {refusal}")
    return outcome
