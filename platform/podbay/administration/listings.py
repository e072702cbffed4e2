"""Everything in the installation. Each listing takes a fixed number of queries, however long it is."""

import shlex
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Prefetch, Q, QuerySet

from podbay.accounts.models import User
from podbay.settings.config import config
from workspaces.models import (
    Event,
    Host,
    IpuHold,
    Membership,
    Move,
    Project,
    Role,
    Session,
    Volume,
    Workspace,
)
from workspaces.quotas.allowances import Limits
from workspaces.sessions.models import SessionQuerySet
from workspaces.storage.models import VolumeQuerySet

IpuStatus = Literal["free", "held", "faulty"]

USER_STATUSES = {
    "active": Q(is_active=True),
    "pending": Q(is_active=False, awaiting_approval=True),
    "suspended": Q(is_active=False, awaiting_approval=False),
}


@dataclass(frozen=True)
class Ipu:
    number: int
    status: IpuStatus
    session: Session | None


def hosts() -> QuerySet[Host]:
    """List the fleet, with who holds each IPU."""
    holds = IpuHold.objects.select_related("session__user", "session__volume", "session__allocation")
    return (
        Host.objects.in_fleet()
        .prefetch_related(Prefetch("holds", holds))
        .annotate(live_sessions=Count("allocations"))
        .order_by("name")
    )


def ipus_of(host: Host) -> list[Ipu]:
    """Say of each IPU of a host from `hosts` whether it is free, held or faulty."""
    holders = {hold.ipu: hold.session for hold in host.holds.all()}

    def status(number: int) -> IpuStatus:
        if number in host.faulty_ipus:
            return "faulty"
        return "held" if number in holders else "free"

    return [Ipu(number, status(number), holders.get(number)) for number in range(host.ipus)]


def join_command(token: str) -> str:
    """Write the command that joins a host. The token goes in a variable, as anybody can read arguments."""
    return shlex.join([f"PODBAY_HOST_TOKEN={token}", "podbay", "host", "--url", config().console_url])


def storage_pools() -> dict[str, list[str]]:
    """List the names of each pool's hosts."""
    pools: dict[str, list[str]] = {}
    for pool, host in Host.objects.joined().values_list("storage_pool", "name"):
        pools.setdefault(pool, []).append(host)
    return pools


def users(*, status: str = "", search: str = "", username: str = "") -> QuerySet[User]:
    """List accounts, with those that wait for approval first."""
    rows = (
        User.objects.filter(deleted_at=None)
        .select_related("quota")
        .order_by("-awaiting_approval", "username")
    )
    if search:
        rows = rows.filter(Q(username__icontains=search) | Q(email__icontains=search))
    return rows.filter(USER_STATUSES.get(status, Q()), _given(username__iexact=username))


def projects(*, search: str = "") -> QuerySet[Project]:
    """List the projects, those in the trash too, and say of each whether an owner can sign in."""
    owners = Membership.objects.filter(project=OuterRef("pk"), role=Role.OWNER, user__is_active=True)
    rows = Project.objects.filter(_given(name__icontains=search), purged_at=None)
    return rows.select_related("quota", "personal_for").annotate(has_owner=Exists(owners))


def own_quota(holder: User | Project) -> Limits:
    """Give what was set for this holder, with no default filled in."""
    return Limits().overridden_by(getattr(holder, "quota", None))


def workspaces(*, user: str = "", storage_pool: str = "", search: str = "") -> QuerySet[Workspace]:
    """Select everybody's workspaces, and say of each whether it is live or being moved."""
    wanted = _given(owner__username__iexact=user, storage_pool=storage_pool, name__icontains=search)
    return (
        Workspace.objects.kept()
        .filter(wanted)
        .select_related("owner")
        .annotate(
            live=Exists(Session.objects.live().filter(volume=OuterRef("pk"))),
            moving=Exists(Move.objects.filter(volume=OuterRef("pk"), ended_at=None)),
        )
    )


def trash(*, user: str = "") -> VolumeQuerySet[Volume]:
    """List all that is in the trash, the largest first."""
    deleted = Volume.objects.in_trash().filter(_given(owner__username__iexact=user))
    return deleted.select_related("owner").order_by("-disk_bytes", "id")


def sessions(
    *, state: str = "", user: str = "", host: str = "", workspace: UUID | None = None
) -> SessionQuerySet:
    """List sessions. `state` may also be `live`."""
    rows = Session.objects.live() if state == "live" else Session.objects.filter(_given(state=state))
    wanted = _given(user__username__iexact=user, host__name=host, volume=workspace)
    return rows.filter(wanted).with_details().select_related("volume")


def events(
    *, kind: str = "", user: str = "", host: str = "", workspace: UUID | None = None
) -> QuerySet[Event]:
    """List the audit log, newest first. `kind` is a prefix; `user` matches who acted, or was acted on."""
    rows = Event.objects.filter(_given(kind__startswith=kind, host__name=host, volume=workspace))
    if user:
        rows = rows.filter(
            Q(actor__username__iexact=user)
            | Q(data__user__iexact=user)
            | Q(session__user__username__iexact=user)
        )
    return rows.select_related("actor", "host", "volume")


def _given(**lookups: Any) -> Q:
    return Q(**{lookup: value for lookup, value in lookups.items() if value})
