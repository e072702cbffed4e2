"""A bound on one person's changes in a day. Each leaves rows, such as an audit entry, that are kept."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from podbay.accounts.models import ChangeCount, User
from podbay.settings.config import config
from podbay.web import problems

_ALWAYS_ALLOWED = (
    "/stop",
    "/stop-sharing",
    "/delete",
    "/purge",
    "/empty",
    "/empty-jobs",
    "/revoke",
    "/cancel",
    "/withdraw",
)


def check_request(user: User, method: str, path: str) -> None:
    """Count a request that changes something, or refuse it. Reading, stopping and deleting always work."""
    if user.is_admin or method not in ("POST", "PUT", "PATCH") or path.rstrip("/").endswith(_ALWAYS_ALLOWED):
        return
    most, now = config().max_changes_per_day, timezone.now()
    this_day = ChangeCount.objects.filter(user=user, since__gt=now - timedelta(days=1))
    if this_day.filter(count__lt=most).update(count=F("count") + 1):
        return
    if this_day.filter(count__gte=most).exists():
        raise problems.TooMany(
            "too_many_changes",
            f"You have made {most:,} changes within a day, which is the limit.",
            "Check your scripts for a loop, and try again later. Stopping and deleting still work.",
        )
    ChangeCount.objects.update_or_create({"since": now, "count": 1}, user=user)
