"""Who may reach which workspace's sandbox, as the database has it."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q

from podbay.accounts import gateway_tickets, ssh_keys, tokens
from podbay.accounts.models import User
from podbay.web import problems
from workspaces.access import permissions, scopes
from workspaces.errors import NotFound, Refusal
from workspaces.models import Endpoint, Membership, Role, Session, State
from workspaces.sessions.actions import claim


class Ended(Refusal):
    status = 410

    def __init__(self, session: Session) -> None:
        super().__init__(
            "session_ended", f"This session has ended. {session.message}", "Start the workspace again."
        )


@dataclass(frozen=True)
class Caller:
    place: str | UUID  # a sandbox's id; or for an app, a workspace's
    token: str = ""
    cookies: tuple[str, ...] = ()
    ssh_key: UUID | None = None  # that the jump host has verified


@dataclass(frozen=True)
class Grant:
    user: User
    session: Session
    jupyter: Endpoint


Decisions = dict[Caller, Grant | Refusal]


def decide(callers: Collection[Caller]) -> Decisions:
    """Grant or refuse each caller, in the same few queries however many there are."""
    sessions = sessions_at({caller.place for caller in callers})
    users = _authenticate(callers, sessions)
    memberships = Membership.objects.filter(
        user__in={user.pk for user in users.values()},
        project__in={session.volume.project_id for session in sessions.values()},
    )
    roles = {
        (user, project): Role(role)
        for user, project, role in memberships.values_list("user", "project", "role")
    }
    decisions: Decisions = {}
    for caller in callers:
        try:
            decisions[caller] = _grant(users.get(caller), sessions.get(caller.place), roles)
        except Refusal as refusal:
            decisions[caller] = refusal
    return decisions


def sessions_at(places: Collection[str | UUID]) -> dict[str | UUID, Session]:
    """Find the session of each sandbox, and the running one of each workspace."""
    sandboxes = [place for place in places if isinstance(place, str)]
    workspaces = [place for place in places if isinstance(place, UUID)]
    wanted = Session.objects.filter(Q(sandbox__in=sandboxes) | Q(volume__in=workspaces, state=State.RUNNING))
    found = list(wanted.order_by().select_related("volume", "user").prefetch_related("endpoints"))
    sessions: dict[str | UUID, Session] = {each.sandbox: each for each in found if each.sandbox}
    return sessions | {each.volume_id: each for each in found if each.state == State.RUNNING}


def _authenticate(callers: Collection[Caller], sessions: dict[str | UUID, Session]) -> dict[Caller, User]:
    by_token = tokens.authenticate_all({caller.token for caller in callers if caller.token})
    by_cookie = gateway_tickets.authenticate_all({cookie for caller in callers for cookie in caller.cookies})
    users = {caller: by_token[caller.token] for caller in callers if caller.token in by_token}
    by_key = ssh_keys.authenticate_all({caller.ssh_key for caller in callers if caller.ssh_key})
    users |= {caller: by_key[caller.ssh_key] for caller in callers if caller.ssh_key in by_key}
    for caller in callers:
        session = sessions.get(caller.place)
        for cookie in caller.cookies:
            if session and (cookie, session.id) in by_cookie:
                users[caller] = by_cookie[cookie, session.id]
    return users


def _grant(user: User | None, session: Session | None, roles: dict[tuple[int, UUID], Role]) -> Grant:
    if user is None:
        raise problems.Unauthenticated
    # A workspace that was just deleted is still let through, so that open edits can be saved.
    if session is None or not (role := roles.get((user.pk, session.volume.project_id))):
        raise NotFound("session")
    if scopes.only_project(user) not in (None, session.volume.project_id):
        raise NotFound("session")
    tokens.require_write(user)  # since even a GET can open a socket to a kernel
    permissions.require_entry_as(role, user, session)
    if session.has_ended or not (jupyter := session.endpoint(Endpoint.JUPYTER)):
        raise Ended(session)
    if session.claimed_at is None:
        claim(session)
    return Grant(user, session, jupyter)
