"""A bound on one person's changes in a day. Each leaves rows, such as an audit entry, that are kept."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from podbay.accounts.models import User
from podbay.settings.config import config
from podbay.web import problems
from workspaces.models import Event

_ALWAYS_ALLOWED = ("/stop", "/stop-sharing", "/delete", "/purge", "/empty", "/empty-jobs", "/revoke")


def check_request(user: User, method: str, path: str) -> None:
    """Refuse a change that is past the bound. Reading, stopping and deleting always work."""
    if method in ("POST", "PUT", "PATCH") and not path.rstrip("/").endswith(_ALWAYS_ALLOWED):
        check(user, Event.objects.filter(actor=user).values_list("at", flat=True))


def check(user: User, times: QuerySet) -> None:
    """Refuse if too many of `times`, those of rows that the user's changes left, are within the last day."""
    most = config().max_changes_per_day
    if user.is_admin:
        return
    for earliest in times.order_by("-id")[most - 1 : most]:
        if earliest > timezone.now() - timedelta(days=1):
            raise problems.TooMany(
                "too_many_changes",
                f"You have made {most:,} changes within a day, which is the limit.",
                "Check your scripts for a loop, and try again later. Stopping and deleting still work.",
            )
