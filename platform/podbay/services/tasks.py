"""Periodic work beside the sweep: sending mail, and deleting what has expired."""

from datetime import timedelta

from celery import shared_task
from django.core.management import call_command
from django.utils import timezone

from podbay.accounts import announcements, mail
from podbay.accounts.gateway_tickets import COOKIE_LIFE
from podbay.accounts.models import GatewayPass
from podbay.api.models import IdempotencyKey
from podbay.hostlink import transfers
from podbay.settings.config import config
from workspaces.deployments import traffic
from workspaces.sessions import samples
from workspaces.storage import downloads
from workspaces.usage import retention

KEEP_IDEMPOTENCY_KEYS = timedelta(days=1)


@shared_task(name="podbay.send_mail")
def send_mail() -> None:
    """Tell people what is new, and send the mail that is due."""
    if config().email_url:
        announcements.queue_all()
        mail.send_due()


@shared_task(name="podbay.forget_expired")
def forget_expired() -> None:
    """Delete the rows and files that have outlived their use."""
    now = timezone.now()
    IdempotencyKey.objects.filter(created_at__lt=now - KEEP_IDEMPOTENCY_KEYS).delete()
    GatewayPass.objects.filter(session__ended_at__isnull=False).delete()
    GatewayPass.objects.filter(deployment__isnull=False, created_at__lt=now - COOKIE_LIFE).delete()
    traffic.remove_old()
    downloads.remove_unfetched()
    transfers.remove_strays()
    samples.remove_old()
    retention.remove_expired()
    call_command("clearsessions")
