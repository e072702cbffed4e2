"""Everything in the installation. Each listing takes a fixed number of queries, however long it is."""

import shlex
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Prefetch, Q, QuerySet

from podbay.accounts.models import User
from podbay.settings.config import config
from workspaces.models import Event, Host, IpuHold, Move, Project, Session, Workspace
from workspaces.projects.workspace_model import WorkspaceQuerySet
from workspaces.quotas.allowances import Limits
from workspaces.sessions.models import LIVE, SessionQuerySet

USER_STATUSES = {
    "active": Q(is_active=True),
    "pending": Q(is_active=False, awaiting_approval=True),
    "suspended": Q(is_active=False, awaiting_approval=False),
}


@dataclass(frozen=True)
class Ipu:
    number: int
    status: Literal["free", "held", "faulty"]
    session: Session | None


def hosts() -> QuerySet[Host]:
    holds = IpuHold.objects.select_related("session__user", "session__workspace")
    return (
        Host.objects.in_fleet()
        .prefetch_related(Prefetch("holds", holds))
        .annotate(live_sessions=Count("sessions", filter=Q(sessions__state__in=LIVE)))
        .order_by("name")
    )


def ipus_of(host: Host) -> list[Ipu]:
    holders = {hold.ipu: hold.session for hold in host.holds.all()}
    return [
        Ipu(n, "faulty" if n in host.faulty_ipus else "held" if n in holders else "free", holders.get(n))
        for n in range(host.ipus)
    ]


def join_command(token: str) -> str:
    """The token goes in a variable, since every user of a machine can read a command's arguments."""
    return shlex.join([f"PODBAY_HOST_TOKEN={token}", "podbay", "host", "--url", config().console_url])


def storage_pools() -> dict[str, list[str]]:
    """The names of each pool's hosts."""
    pools: dict[str, list[str]] = {}
    for pool, host in Host.objects.joined().values_list("storage_pool", "name"):
        pools.setdefault(pool, []).append(host)
    return pools


def users(*, status: str = "", search: str = "", username: str = "") -> QuerySet[User]:
    """Those who wait for approval come first."""
    rows = User.objects.select_related("quota").order_by("-awaiting_approval", "username")
    if search:
        rows = rows.filter(Q(username__icontains=search) | Q(email__icontains=search))
    return rows.filter(USER_STATUSES.get(status, Q()), _given(username__iexact=username))


def projects(*, search: str = "") -> QuerySet[Project]:
    return Project.objects.select_related("quota", "personal_for").filter(_given(name__icontains=search))


def own_quota(holder: User | Project) -> Limits:
    """What was set for this holder, with no default filled in."""
    return Limits().overridden_by(getattr(holder, "quota", None))


def workspaces(*, user: str = "", storage_pool: str = "", search: str = "") -> QuerySet[Workspace]:
    wanted = _given(owner__username__iexact=user, storage_pool=storage_pool, name__icontains=search)
    return (
        Workspace.objects.kept()
        .filter(wanted)
        .select_related("owner")
        .annotate(
            live=Exists(Session.objects.live().filter(workspace=OuterRef("pk"))),
            moving=Exists(Move.objects.filter(workspace=OuterRef("pk"), ended_at=None)),
        )
    )


def trash(*, user: str = "") -> WorkspaceQuerySet:
    """The largest first."""
    deleted = Workspace.objects.in_trash().filter(_given(owner__username__iexact=user))
    return deleted.select_related("owner").order_by("-disk_bytes", "id")


def sessions(
    *, state: str = "", user: str = "", host: str = "", workspace: UUID | None = None
) -> SessionQuerySet:
    """`state` may also be `live`."""
    rows = Session.objects.live() if state == "live" else Session.objects.filter(_given(state=state))
    wanted = _given(user__username__iexact=user, host__name=host, workspace=workspace)
    return rows.filter(wanted).select_related("host", "user", "workspace")


def events(
    *, kind: str = "", user: str = "", host: str = "", workspace: UUID | None = None
) -> QuerySet[Event]:
    """Newest first. `kind` is a prefix, and `user` matches what they did and what was done to them."""
    rows = Event.objects.filter(_given(kind__startswith=kind, host__name=host, workspace=workspace))
    if user:
        rows = rows.filter(
            Q(actor__username__iexact=user)
            | Q(data__user__iexact=user)
            | Q(session__user__username__iexact=user)
        )
    return rows.select_related("actor", "host", "workspace")


def _given(**lookups: Any) -> Q:
    return Q(**{lookup: value for lookup, value in lookups.items() if value})
