"""Quotas. Each applies twice: to the person, and to the project."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, Sum
from django.utils import timezone

from workspaces.access.users import User
from workspaces.errors import OverQuota
from workspaces.models import Membership, Project, Quota, Role, Session, State, Workspace
from workspaces.policy import MIN_TIME_LIMIT_SECONDS, policy
from workspaces.projects.models import ProjectQuerySet
from workspaces.projects.workspace_model import WorkspaceQuerySet
from workspaces.quotas import ceilings
from workspaces.sessions.models import SessionQuerySet
from workspaces.usage.charges import charges
from workspaces.wording import GIB, counted, duration, size

WEEK = timedelta(days=7)
_ASK = "or ask an administrator to raise the quota"


@dataclass(frozen=True)
class Limits:
    """None is no limit."""

    ipus: int | None = None
    ipu_hours: float | None = None
    workspaces: int | None = None
    disk_bytes: int | None = None

    def overridden_by(self, quota: Quota | None) -> "Limits":
        own = {name: getattr(quota, name, None) for name in vars(self)}
        return Limits(**{**vars(self), **{name: value for name, value in own.items() if value is not None}})


def default_user_limits() -> Limits:
    disk = None if policy.quota_disk_gib is None else int(policy.quota_disk_gib * GIB)
    return Limits(policy.quota_ipus, policy.quota_ipu_hours, policy.quota_workspaces, disk)


@dataclass(frozen=True)
class Allowance:
    """Somebody's limits, and what counts against them."""

    whose: str
    limits: Limits
    sessions: SessionQuerySet
    stored: WorkspaceQuerySet
    projects: ProjectQuerySet  # those whose /storage counts

    def used(self, now: datetime) -> Limits:
        return Limits(
            self.ipus_in_use(), self.ipu_hours_used(now), self.stored.kept().count(), self.disk_in_use()
        )

    def ipus_in_use(self) -> int:
        return self._active().aggregate(total=Sum("ipu_count", default=0))["total"]

    def disk_in_use(self) -> int:
        return (
            self.stored.total_bytes() + self.projects.aggregate(total=Sum("disk_bytes", default=0))["total"]
        )

    def describe_disk(self) -> str:
        """Such as "Your files take 3 GiB, 1 GiB of it in the trash"."""
        in_trash = self.stored.in_trash().total_bytes()
        trash = f", {size(in_trash)} of it in the trash" if in_trash else ""
        return f"{self.whose} files take {size(self.disk_in_use())}{trash}"

    def ipu_hours_used(self, now: datetime) -> float:
        return sum(charge.ipu_hours for charge in charges(self.sessions, now - WEEK, now))

    def seconds_left(self, ipus: int, now: datetime) -> float | None:
        """For how long `ipus` more can be had, if every live session runs to its limit."""
        if self.limits.ipu_hours is None or ipus == 0:
            return None
        committed = sum(
            session.ipu_count
            * max(0, ((session.granted_until or now + session.time_limit) - now).total_seconds())
            for session in self._active()
        )
        return ((self.limits.ipu_hours - self.ipu_hours_used(now)) * 3600 - committed) / ipus

    def _active(self) -> SessionQuerySet:
        return self.sessions.live().exclude(state=State.STOPPING)


def user_allowance(user: User) -> Allowance:
    limits = default_user_limits().overridden_by(Quota.objects.filter(user=user).first())
    sessions, stored = Session.objects.filter(user=user), Workspace.objects.stored().filter(owner=user)
    return Allowance("Your", limits, sessions, stored, Project.objects.open_to(user, Role.OWNER))


def project_allowance(project: Project) -> Allowance:
    limits = Limits().overridden_by(Quota.objects.filter(project=project).first())
    sessions = Session.objects.filter(workspace__project=project)
    stored = Workspace.objects.stored().filter(project=project)
    return Allowance("The project's", limits, sessions, stored, Project.objects.filter(pk=project.pk))


def check_new_workspace(user: User, project: Project) -> None:
    own = user_allowance(user)
    ceilings.check_new_workspace(user, has_quota=own.limits.workspaces is not None)
    for allowance in (own, project_allowance(project)):
        limit = allowance.limits.workspaces
        if limit is not None and allowance.stored.kept().count() >= limit:
            raise OverQuota(
                "workspace_quota_exceeded",
                f"{allowance.whose} quota of {counted(limit, 'workspace')} is used up.",
                f"Delete a workspace, {_ASK}.",
            )


def check_room_for(disk_bytes: int, user: User, project: Project) -> None:
    for allowance in (user_allowance(user), project_allowance(project)):
        limit = allowance.limits.disk_bytes
        if limit is not None and allowance.disk_in_use() + disk_bytes > limit:
            raise OverQuota(
                "disk_quota_exceeded",
                f"{allowance.describe_disk()}. "
                f"The quota is {size(limit)}, and a copy needs {size(disk_bytes)}.",
                f"Delete files or a workspace, empty the trash, {_ASK}.",
            )


def check_can_take_on(user: User, *, workspaces: int = 0, disk_bytes: int, remedy: str) -> None:
    """For what somebody else hands them. The refusal gives none of their figures away."""
    allowance, name = user_allowance(user), user.get_username()
    most = allowance.limits
    owned = allowance.stored.kept().count()
    if workspaces and most.workspaces is not None and owned + workspaces > most.workspaces:
        detail = f"{name}'s quota has no room for {counted(workspaces, 'more workspace')}."
        raise OverQuota("workspace_quota_exceeded", detail, f"{remedy}, {_ASK}.")
    if disk_bytes and most.disk_bytes is not None and allowance.disk_in_use() + disk_bytes > most.disk_bytes:
        detail = f"{name}'s quota has no room for {size(disk_bytes)} more."
        raise OverQuota("disk_quota_exceeded", detail, f"{remedy}, {_ASK}.")


def check_possible(user: User, project: Project, *, ipus: int, seconds: int) -> None:
    """For a job, which waits for its share of a quota: whether that share could ever be had."""
    for allowance in (user_allowance(user), project_allowance(project)):
        unused = replace(allowance, sessions=allowance.sessions.none())
        _check_ipus(unused, ipus)
        _check_ipu_hours(unused, ipus, seconds, timezone.now())


def check_new_session(user: User, project: Project, *, ipus: int, seconds: int, now: datetime) -> None:
    ceilings.check_new_session(user)
    for allowance in (user_allowance(user), project_allowance(project)):
        _check_disk(allowance)
        _check_ipus(allowance, ipus)
        _check_ipu_hours(allowance, ipus, seconds, now)


def seconds_left_to_extend(session: Session, now: datetime) -> float | None:
    allowances = (user_allowance(session.user), project_allowance(session.workspace.project))
    known = [left for each in allowances if (left := each.seconds_left(session.ipu_count, now)) is not None]
    return min(known, default=None)


def disk_quotas(workspace_ids: list[UUID]) -> dict[UUID, int]:
    """How large each workspace and its project's storage may grow together, given what the others take."""
    default, own_quotas = default_user_limits().disk_bytes, Quota.objects.filter(disk_bytes__isnull=False)
    if not workspace_ids or (default is None and not own_quotas.exists()):
        return {}
    wanted = list(Workspace.objects.filter(pk__in=workspace_ids).select_related("project"))
    owners, projects = {each.owner_id for each in wanted}, {each.project_id for each in wanted}
    heads = list(
        Membership.objects.filter(project__in=projects, role=Role.OWNER).values_list("project", "user")
    )
    quotas = own_quotas.filter(Q(user__in=owners | {user for _, user in heads}) | Q(project__in=projects))
    limits = {quota.user_id or quota.project_id: quota.disk_bytes for quota in quotas}
    used: Counter[object] = Counter()
    for field, holders in (("owner", owners), ("project", projects)):
        rows = Workspace.objects.stored().filter(**{f"{field}__in": holders}).order_by().values_list(field)
        used.update(dict(rows.annotate(total=Sum("disk_bytes"))))
    owned = Membership.objects.filter(user__in=owners, role=Role.OWNER).order_by().values_list("user")
    used.update(dict(owned.annotate(total=Sum("project__disk_bytes"))))
    used.update({each.project_id: each.project.disk_bytes for each in wanted})

    allowed = {}
    for each in wanted:
        both = (
            (each.owner_id, limits.get(each.owner_id, default)),
            (each.project_id, limits.get(each.project_id)),
        )
        room = [limit - used[holder] for holder, limit in both if limit is not None]
        # An editor is not charged for /storage, and must not grow it past what an owner may have in all.
        owners_limits = (limits.get(user, default) for project, user in heads if project == each.project_id)
        room += [limit - each.project.disk_bytes for limit in owners_limits if limit is not None]
        if room:
            allowed[each.id] = max(0, min(room) + each.disk_bytes + each.project.bytes_in(each.storage_pool))
    return allowed


def _check_disk(allowance: Allowance) -> None:
    limit = allowance.limits.disk_bytes
    if limit is not None and allowance.disk_in_use() > limit:
        raise OverQuota(
            "disk_quota_exceeded",
            f"{allowance.describe_disk()}, and the quota is {size(limit)}.",
            f"Use Open without IPUs to delete files, delete a workspace, empty the trash, {_ASK}.",
        )


def _check_ipus(allowance: Allowance, ipus: int) -> None:
    limit = allowance.limits.ipus
    if ipus and limit is not None and (in_use := allowance.ipus_in_use()) + ipus > limit:
        raise OverQuota(
            "ipu_quota_exceeded",
            f"{allowance.whose} quota is {counted(limit, 'IPU')} at once. This session needs {ipus}, "
            f"and others hold or wait for {in_use}.",
            f"Stop another session, choose a smaller machine type, {_ASK}.",
            field="machine_type",
        )


def _check_ipu_hours(allowance: Allowance, ipus: int, seconds: int, now: datetime) -> None:
    left = allowance.seconds_left(ipus, now)
    if left is None or seconds <= left:
        return
    shorter = f"Choose a time limit of at most {duration(left)}"
    raise OverQuota(
        "ipu_hours_quota_exceeded",
        f"{allowance.whose} quota of {counted(allowance.limits.ipu_hours or 0, 'IPU-hour')} a week does not "
        f"cover {duration(seconds)} on {counted(ipus, 'IPU')}.",
        f"{shorter if left >= MIN_TIME_LIMIT_SECONDS else 'Use Open without IPUs'}, {_ASK}.",
        field="time_limit_seconds",
    )
