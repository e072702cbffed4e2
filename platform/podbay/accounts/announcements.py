"""Mail that tells people of a turn, a decision on a reservation, or maintenance. Each is sent once."""

from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Q

from podbay.accounts import mail
from podbay.accounts.models import User
from podbay.web import links
from workspaces.models import Host, Maintenance, Reservation, Session, State, Volume
from workspaces.policy import policy
from workspaces.reservations import maintenance
from workspaces.wording import counted, duration


def queue_all() -> None:
    """Queue the mail for all that people have not been told yet."""
    _announce_turns()
    decided = Reservation.objects.filter(announced=False)
    for reservation in decided.select_related("project", "requested_by"):
        with transaction.atomic():
            if decided.filter(pk=reservation.pk).update(announced=True) and reservation.requested_by.email:
                _mail_decision(reservation)
    planned = maintenance.ahead().filter(announced=False)
    for window in planned:
        with transaction.atomic():
            if planned.filter(pk=window.pk).update(announced=True):
                _mail_maintenance(window)


def _announce_turns() -> None:
    unannounced = Session.objects.filter(waited=True, turn_announced=False, claimed_at=None)
    turn_came = Q(state=State.RUNNING) | Q(state=State.QUEUED, host__isnull=False)
    for session in unannounced.filter(turn_came).exclude(user__email="").select_related("user", "volume"):
        with transaction.atomic():
            if unannounced.filter(pk=session.pk).update(turn_announced=True):
                _mail_turn(session)


def _mail_turn(session: Session) -> None:
    mail.queue(
        session.user.email,
        f"[Podbay] It is your turn: {session.volume.name}",
        f"{session.machine_type} is ready for {session.volume.name}. Open it within "
        f"{duration(policy.claim_limit_seconds)}, or it goes to the next person:\n\n"
        f"{links.workspace_page(session.volume_id)}\n",
        useful_for=timedelta(seconds=policy.claim_limit_seconds),
    )


def _mail_decision(reservation: Reservation) -> None:
    verdict = "declined" if reservation.state == Reservation.State.DECLINED else "granted"
    period = _period(reservation.starts_at, reservation.ends_at)
    mail.queue(
        reservation.requested_by.email,
        f"[Podbay] Your reservation for {reservation.project} is {verdict}",
        f"You asked for {counted(reservation.ipus, 'IPU')} {period}.\n\n{links.calendar_page()}\n",
    )


def _mail_maintenance(window: Maintenance) -> None:
    """Mail everybody who has files on its hosts."""
    pools = Host.objects.joined().filter(name__in=window.hosts).values("storage_pool")
    owners = Volume.objects.kept().filter(storage_pool__in=pools).values("owner")
    for user in User.objects.filter(pk__in=owners, is_active=True).exclude(email=""):
        mail.queue(
            user.email,
            f"[Podbay] Maintenance on {window.starts_at.astimezone(UTC):%d %b %Y}",
            f"No session runs on {', '.join(window.hosts)} {_period(window.starts_at, window.ends_at)}. "
            f"{window.reason}\n\nA session that starts before then gets the time that is left. "
            f"Your files are kept.\n\n{links.calendar_page()}\n",
        )


def _period(start: datetime, end: datetime) -> str:
    return f"from {start.astimezone(UTC):%d %b %Y, %H:%M} to {end.astimezone(UTC):%d %b %Y, %H:%M} UTC"
