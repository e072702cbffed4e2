"""What one person may have even with no quota, so that a runaway script cannot fill the database.

Each lies far above real use.
"""

from datetime import timedelta

from django.db.models import Count, Q, Sum
from django.utils import timezone

from workspaces.access.users import User
from workspaces.errors import OverQuota
from workspaces.models import Deployment, Download, Job, Session, Volume
from workspaces.policy import policy
from workspaces.sessions.kinds import Kind
from workspaces.wording import GIB, counted, size

MAX_WORKSPACES = 1000  # unless a quota says otherwise
MAX_NEW_WORKSPACES_A_DAY = 5000
MAX_JOBS = 10_000
MAX_DEPLOYMENTS = 200
MAX_SESSIONS_A_DAY = 20_000  # each run of a job's worker is one
MAX_LOG_CHARACTERS = 2 * GIB
MAX_DOWNLOADS = 8  # being packed at once
DAY = timedelta(days=1)


def check_new_workspace(user: User, *, has_quota: bool) -> None:
    """Refuse one workspace too many, in all or within a day."""
    owned = Volume.objects.filter(owner=user, kind=Volume.Kind.WORKSPACE)
    if not has_quota and owned.kept().count() >= MAX_WORKSPACES:
        raise OverQuota(
            "too_many_workspaces",
            f"You have {MAX_WORKSPACES:,} workspaces, which is the limit.",
            "Delete some, or ask an administrator for a larger quota.",
        )
    if owned.filter(created_at__gt=timezone.now() - DAY).count() >= MAX_NEW_WORKSPACES_A_DAY:
        raise _too_many_today(MAX_NEW_WORKSPACES_A_DAY, "workspaces")


def check_new_job(user: User) -> None:
    """Refuse one job too many."""
    jobs = Job.objects.filter(owner=user)
    if jobs.filter(Q(deleted_at=None) | Q(created_at__gt=timezone.now() - DAY)).count() >= MAX_JOBS:
        detail = (
            f"You have {MAX_JOBS:,} jobs, which is the limit. A deleted one counts until it is a day old."
        )
        raise OverQuota("too_many_jobs", detail, "Delete some.")


def check_new_deployment(user: User) -> None:
    """Refuse one deployment too many."""
    if Deployment.objects.kept().filter(owner=user).count() >= MAX_DEPLOYMENTS:
        detail = f"You have {MAX_DEPLOYMENTS} deployments, which is the limit."
        raise OverQuota("too_many_deployments", detail, "Delete some.")


def check_new_session(user: User) -> None:
    """Refuse one session too many within a day, or any while the person's logs are too large."""
    has_log = Q(volume__purged_at=None, worker__job__deleted_at=None)
    found = Session.objects.filter(user=user).aggregate(
        today=Count("pk", filter=Q(created_at__gt=timezone.now() - DAY)),
        logs=Sum("log_length", filter=has_log, default=0),
    )
    if found["today"] >= MAX_SESSIONS_A_DAY:
        raise _too_many_today(MAX_SESSIONS_A_DAY, "sessions")
    if found["logs"] >= MAX_LOG_CHARACTERS:
        raise OverQuota(
            "too_many_logs",
            f"The logs of your jobs and sessions take {size(MAX_LOG_CHARACTERS)}, which is the limit.",
            "Delete old jobs, or delete workspaces and empty the trash.",
        )


def check_new_files_session(user: User) -> None:
    """Refuse more than a few sessions without IPUs, which need no turn and no quota."""
    opened = Session.objects.active().filter(user=user, kind=Kind.FILES)
    if opened.count() >= policy.max_open_without_ipus:
        names = ", ".join(opened.values_list("volume__name", flat=True))
        raise OverQuota(
            "too_many_open_without_ipus",
            f"You may have {counted(policy.max_open_without_ipus, 'workspace')} open without IPUs at once.",
            f"Stop one of these: {names}.",
        )


def check_new_download(user: User) -> None:
    """Refuse one download too many at once."""
    if Download.objects.filter(user=user, ended_at=None).count() >= MAX_DOWNLOADS:
        detail = f"{MAX_DOWNLOADS} downloads are being packed for you, which is the limit."
        raise OverQuota("too_many_downloads", detail, "Wait for one of them.")


def _too_many_today(limit: int, things: str) -> OverQuota:
    detail = f"You have made {limit:,} {things} within a day, which is the limit."
    return OverQuota("too_many_today", detail, "Look for a script that has run away, and try again later.")
