"""A workspace as an SSH host: its names, and when connecting to it starts it."""

import math
import re
from collections import Counter
from datetime import timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone
from django.utils.text import slugify

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Refusal
from workspaces.models import Session, State, Workspace
from workspaces.sessions import actions
from workspaces.wording import duration

DOMAIN = ".podbay"
PAUSE = timedelta(minutes=10)
_LONGEST_LABEL = 63
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class UnknownHost(Refusal):
    status = 404


class NotReady(Conflict):
    """The session is on its way, so the caller should ask again."""

    def __init__(self, session: Session) -> None:
        self.is_waiting = session.is_waiting
        if not session.is_waiting:
            super().__init__("starting", f"{session.volume.name} is starting.", "Wait a moment.")
            return
        place = f"number {session.queue_position} " if session.queue_position else ""
        detail = f"{session.volume.name} is {place}in the queue. {session.message}".strip()
        if session.latest_start:
            minutes = max(1, math.ceil((session.latest_start - timezone.now()).total_seconds() / 60))
            detail += f" It starts within {duration(minutes * 60)}."
        super().__init__("queued", detail, "It keeps its place if you leave.")


def host_names(user: User) -> dict[UUID, str]:
    """Name each of a person's own workspaces: by its slug, or by its id if that is empty or shared."""
    slugs = _slugs(user)
    uses = Counter(slugs.values())
    return {id: f"{slug if uses[slug] == 1 else id}{DOMAIN}" for id, slug in slugs.items()}


def host_name(user: User, workspace: Workspace) -> str:
    """Give the best name by which this person reaches a workspace."""
    return host_names(user).get(workspace.id, f"{workspace.id}{DOMAIN}")


def find(user: User, host: str) -> Workspace:
    """Find the workspace called `ID.podbay`, or the person's own that is called `NAME.podbay`."""
    label = host.lower().removesuffix(DOMAIN)
    if _ID.fullmatch(label):
        ids = [UUID(label)]
    else:
        ids = [id for id, slug in _slugs(user).items() if slug == label]
    if len(ids) > 1:
        choices = ", ".join(f"{id}{DOMAIN}" for id in ids[:10])
        raise Conflict("ambiguous_name", f"Several of your workspaces are {host}.", f"Use one of: {choices}.")
    if workspace := Workspace.objects.visible_to(user).filter(pk__in=ids).first():
        return workspace
    remedy = f"Yours are NAME{DOMAIN}, and others' ID{DOMAIN}. A workspace's page shows its name."
    raise UnknownHost("not_found", f"You have no workspace {host[:100]}.", remedy)


def session_to_enter(workspace: Workspace, *, actor: User, insist: bool = False) -> Session:
    """Give a workspace's running session, or start one and raise `NotReady`.

    An editor reconnects by itself, so for a while after a session that had SSH, only `insist` starts another.
    """
    permissions.require_use(actor, workspace)
    session = _live_session(workspace) or _start(workspace, actor, insist)
    try:
        permissions.require_entry(actor, session)
    except Refusal:
        _prolong_pause(workspace)
        raise
    if session.ssh_at is None:
        Session.objects.filter(pk=session.pk).update(ssh_at=timezone.now())
    if session.state != State.RUNNING:
        raise NotReady(session)
    return session


def _live_session(workspace: Workspace) -> Session | None:
    active = list(workspace.sessions.active().with_details().select_related("volume"))
    return max(active, key=lambda session: session.state != State.QUEUED, default=None)


def _start(workspace: Workspace, actor: User, insist: bool) -> Session:
    with locked(users=[actor.pk], projects=[workspace.project_id]):
        if started_meanwhile := _live_session(workspace):
            return started_meanwhile
        if insist or not (ended := _prolong_pause(workspace)):
            session = actions.start(workspace, actor=actor)
            Session.objects.filter(pk=session.pk).update(ssh_at=timezone.now())
            return session
    raise Conflict(
        "stopped_recently",
        f"{workspace.name} has stopped. {ended.message} An editor reconnects by itself, so ssh starts it "
        f"again only after {duration(PAUSE.total_seconds())} with no attempt.",
        f"To start it now, run `podbay ssh {workspace.id}`, or click Start on its page.",
    )


def _prolong_pause(workspace: Workspace) -> Session | None:
    """Note an attempt on the session whose end still keeps ssh from starting another, if there is one."""
    now = timezone.now()
    recently = (
        Q(state=State.STOPPING)
        | Q(ended_at__gt=now - PAUSE)
        | Q(ended_at__isnull=False, ssh_at__gt=now - PAUSE)
    )
    if ended := workspace.sessions.filter(recently, ssh_at__isnull=False).first():
        Session.objects.filter(pk=ended.pk).update(ssh_at=now)
    return ended


def _slugs(user: User) -> dict[UUID, str]:
    own = Workspace.objects.visible_to(user).filter(owner=user).order_by("name", "id")
    slugs = {id: slugify(name)[:_LONGEST_LABEL].strip("-_") for id, name in own.values_list("id", "name")}
    return {id: slug if slug and not _ID.fullmatch(slug) else str(id) for id, slug in slugs.items()}
