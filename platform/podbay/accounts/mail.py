"""Outgoing mail. It waits in the database and the worker sends it, so no page depends on the mail server."""

import logging
import threading
from datetime import timedelta

from django.core.mail import send_mail
from django.utils import timezone

from podbay.accounts.models import Mail
from podbay.settings.config import config
from workspaces.access import sealing
from workspaces.changes.audit import record

log = logging.getLogger(__name__)

KEEP_TRYING = timedelta(hours=6)
FIRST_PAUSE = timedelta(seconds=5)
LONGEST_PAUSE = timedelta(minutes=5)
SENDING_ALLOWANCE = timedelta(minutes=2)  # after which a mail whose worker died is tried again
MAX_WAITING_PER_RECIPIENT = 20

_sending = threading.Lock()


def queue(recipient: str, subject: str, body: str, *, useful_for: timedelta = KEEP_TRYING) -> None:
    """Have a mail sent, if there is a mail server. It is stored encrypted, as it may hold a link."""
    if not config().email_url:
        return
    if Mail.objects.filter(recipient=recipient).count() >= MAX_WAITING_PER_RECIPIENT:
        log.warning("A mail to %s is dropped, as %d wait already.", recipient, MAX_WAITING_PER_RECIPIENT)
        return
    sealed = sealing.seal({"subject": subject, "body": body})
    Mail.objects.create(recipient=recipient, sealed=sealed, expires_at=timezone.now() + useful_for)


def send_due() -> None:
    """Send what waits. Only one thread does, so that a slow mail server leaves the others to the sweep."""
    if not _sending.acquire(blocking=False):
        return
    try:
        for mail in Mail.objects.filter(due_at__lte=timezone.now()).order_by("attempts", "id"):
            unclaimed = Mail.objects.filter(pk=mail.pk, due_at=mail.due_at)
            if unclaimed.update(due_at=timezone.now() + SENDING_ALLOWANCE):
                _send(mail)
    finally:
        _sending.release()


def _send(mail: Mail) -> None:
    content = sealing.unseal(mail.sealed)
    if content is None or mail.expires_at < timezone.now():
        record("mail.failed", recipient=mail.recipient, problem=mail.problem or "It was not tried in time.")
        mail.delete()
        return
    try:
        send_mail(content["subject"], content["body"], None, [mail.recipient])
    except (OSError, ValueError) as error:  # the latter for an address that SMTP cannot carry
        log.warning("Mail to %s could not be sent, and will be tried again: %s", mail.recipient, error)
        pause = min(FIRST_PAUSE * 2 ** min(mail.attempts, 10), LONGEST_PAUSE)
        Mail.objects.filter(pk=mail.pk).update(
            attempts=mail.attempts + 1, due_at=timezone.now() + pause, problem=str(error)[:300]
        )
    else:
        mail.delete()
