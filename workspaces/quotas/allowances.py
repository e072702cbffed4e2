"""Applying quotas. Each applies twice: to the person, and to the project.

A caller that goes on to use up some of a quota holds the locks of both.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import Sum
from django.utils import timezone

from workspaces.access.users import User
from workspaces.errors import OverQuota
from workspaces.models import Project, Quota, Session, Volume
from workspaces.policy import MIN_TIME_LIMIT_SECONDS, policy
from workspaces.projects.models import ProjectQuerySet
from workspaces.quotas import ceilings
from workspaces.sessions.models import SessionQuerySet
from workspaces.storage.models import VolumeQuerySet
from workspaces.usage import ipu_hours
from workspaces.wording import GIB, counted, duration, size

WEEK = timedelta(days=7)
_ASK = "or ask an administrator to raise the quota"


@dataclass(frozen=True)
class Limits:
    """An amount for each quota, as a limit or as what is used. None is no limit."""

    ipus: int | None = None
    ipu_hours: float | None = None
    workspaces: int | None = None
    disk_bytes: int | None = None

    def overridden_by(self, quota: Quota | None) -> "Limits":
        """Take the amounts that a quota sets, and keep the rest."""
        own = {name: getattr(quota, name, None) for name in vars(self)}
        return replace(self, **{name: amount for name, amount in own.items() if amount is not None})


def default_user_limits() -> Limits:
    disk = None if policy.quota_disk_gib is None else int(policy.quota_disk_gib * GIB)
    return Limits(policy.quota_ipus, policy.quota_ipu_hours, policy.quota_workspaces, disk)


@dataclass(frozen=True)
class Allowance:
    """Somebody's limits, and what counts against them."""

    whose: str
    limits: Limits
    sessions: SessionQuerySet
    stored: VolumeQuerySet[Volume]
    projects: ProjectQuerySet  # those whose /storage counts

    def used(self, now: datetime) -> Limits:
        """Measure what counts against each quota."""
        return Limits(self.ipus_in_use(), self.ipu_hours_used(now), self.workspaces(), self.disk_in_use())

    def workspaces(self) -> int:
        return self.stored.kept().filter(kind=Volume.Kind.WORKSPACE).count()

    def ipus_in_use(self) -> int:
        return self.sessions.active().aggregate(total=Sum("ipu_count", default=0))["total"]

    def disk_in_use(self) -> int:
        """Add up the bytes of volumes, in the trash too, and of /storage."""
        return (
            self.stored.total_bytes() + self.projects.aggregate(total=Sum("disk_bytes", default=0))["total"]
        )

    def describe_disk(self) -> str:
        """Write a sentence such as "Your files take 3 GiB, 1 GiB of it in the trash"."""
        in_trash = self.stored.in_trash().total_bytes()
        trash = f", {size(in_trash)} of it in the trash" if in_trash else ""
        return f"{self.whose} files take {size(self.disk_in_use())}{trash}"

    def ipu_hours_used(self, now: datetime) -> float:
        return ipu_hours.used_since(self.sessions, now - WEEK, now)

    def seconds_left(self, ipus: int, now: datetime) -> float | None:
        """Find for how long `ipus` more can be had, if every live session runs to its limit."""
        if self.limits.ipu_hours is None or ipus == 0:
            return None
        committed = 0.0
        for session in self.sessions.active():
            left = session.granted_until - now if session.granted_until else session.time_limit
            committed += session.ipu_count * max(0, left.total_seconds())
        return ((self.limits.ipu_hours - self.ipu_hours_used(now)) * 3600 - committed) / ipus


def user_allowance(user: User) -> Allowance:
    """Give a person's limits: the defaults, unless they have a quota of their own."""
    limits = default_user_limits().overridden_by(Quota.objects.filter(user=user).first())
    sessions, stored = Session.objects.filter(user=user), Volume.objects.stored().filter(owner=user)
    return Allowance("Your", limits, sessions, stored, Project.objects.owned_by(user))


def project_allowance(project: Project) -> Allowance:
    """Give a project's limits. It has none unless it was given a quota."""
    limits = Limits().overridden_by(Quota.objects.filter(project=project).first())
    sessions = Session.objects.filter(volume__project=project)
    stored = Volume.objects.stored().filter(project=project)
    return Allowance("The project's", limits, sessions, stored, Project.objects.filter(pk=project.pk))


def check_new_workspace(user: User, project: Project) -> None:
    """Refuse one more workspace if a quota or a ceiling has no room for it."""
    own = user_allowance(user)
    ceilings.check_new_workspace(user, has_quota=own.limits.workspaces is not None)
    for allowance in (own, project_allowance(project)):
        limit = allowance.limits.workspaces
        if limit is not None and allowance.workspaces() >= limit:
            raise OverQuota(
                "workspace_quota_exceeded",
                f"{allowance.whose} quota of {counted(limit, 'workspace')} is used up.",
                f"Delete a workspace, {_ASK}.",
            )


def check_room_for(disk_bytes: int, user: User, project: Project) -> None:
    """Refuse a copy of this size if a disk quota has no room for it."""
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
    """Refuse to hand somebody more than their quotas hold. The refusal gives none of their figures away."""
    allowance, name = user_allowance(user), user.get_username()
    most = allowance.limits
    owned = allowance.workspaces()
    if workspaces and most.workspaces is not None and owned + workspaces > most.workspaces:
        detail = f"{name}'s quota has no room for {counted(workspaces, 'more workspace')}."
        raise OverQuota("workspace_quota_exceeded", detail, f"{remedy}, {_ASK}.")
    if disk_bytes and most.disk_bytes is not None and allowance.disk_in_use() + disk_bytes > most.disk_bytes:
        detail = f"{name}'s quota has no room for {size(disk_bytes)} more."
        raise OverQuota("disk_quota_exceeded", detail, f"{remedy}, {_ASK}.")


def check_possible(user: User, project: Project, *, ipus: int, seconds: int) -> None:
    """Refuse a job that could never fit its quotas. One that only does not fit now waits."""
    for allowance in (user_allowance(user), project_allowance(project)):
        unused = replace(allowance, sessions=allowance.sessions.none())
        _check_ipus(unused, ipus)
        _check_ipu_hours(unused, ipus, seconds, timezone.now())


def check_new_session(user: User, project: Project, *, ipus: int, seconds: int, now: datetime) -> None:
    """Refuse a session that would pass a quota or a ceiling."""
    ceilings.check_new_session(user)
    for allowance in (user_allowance(user), project_allowance(project)):
        _check_disk(allowance)
        _check_ipus(allowance, ipus)
        _check_ipu_hours(allowance, ipus, seconds, now)


def check_ipus(user: User, project: Project, *, ipus: int, seconds: int, now: datetime) -> None:
    """Refuse a machine that would pass a quota of IPUs, or of IPU-hours."""
    for allowance in (user_allowance(user), project_allowance(project)):
        _check_ipus(allowance, ipus)
        _check_ipu_hours(allowance, ipus, seconds, now)


def seconds_left(user: User, project: Project, ipus: int, now: datetime) -> float | None:
    """Find for how much longer the weekly quotas cover these IPUs, or None if there is no such quota."""
    allowances = (user_allowance(user), project_allowance(project))
    known = [left for each in allowances if (left := each.seconds_left(ipus, now)) is not None]
    return min(known, default=None)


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
