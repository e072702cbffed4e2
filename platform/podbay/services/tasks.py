"""Periodic work beside the sweep: sending mail, and deleting what has expired."""

from datetime import timedelta

from celery import shared_task
from django.core.management import call_command
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from podbay.accounts import mail
from podbay.accounts.models import GatewayPass
from podbay.api.models import IdempotencyKey
from podbay.hostlink import transfers
from podbay.settings.config import config
from podbay.web import links
from workspaces.models import Session, State
from workspaces.policy import policy
from workspaces.sessions import samples
from workspaces.storage import downloads
from workspaces.usage import retention
from workspaces.wording import duration

KEEP_IDEMPOTENCY_KEYS = timedelta(days=1)


@shared_task(name="podbay.send_mail")
def send_mail() -> None:
    """Tell people whose turn has come, and send the mail that is due."""
    if config().email_url:
        _announce_turns()
        mail.send_due()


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


@shared_task(name="podbay.forget_expired")
def forget_expired() -> None:
    """Delete the rows and files that have outlived their use."""
    now = timezone.now()
    IdempotencyKey.objects.filter(created_at__lt=now - KEEP_IDEMPOTENCY_KEYS).delete()
    GatewayPass.objects.filter(session__ended_at__isnull=False).delete()
    downloads.remove_unfetched()
    transfers.remove_strays()
    samples.remove_old()
    retention.remove_expired()
    call_command("clearsessions")
