"""Accounts, and the credentials and counts that belong to them."""

import uuid

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone


class User(AbstractUser):
    awaiting_approval = models.BooleanField(default=False)

    class Meta:
        ordering = ["username"]

    @property
    def is_admin(self) -> bool:
        return self.is_active and self.is_superuser

    @property
    def status(self) -> str:
        if self.is_active:
            return "active"
        return "pending" if self.awaiting_approval else "suspended"


class ApiToken(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=8)  # its last characters, to tell tokens apart
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-created_at", "id"]


class GatewayPass(models.Model):
    """A browser's way into one session: first a one-time ticket, then the cookie it was exchanged for."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    session = models.ForeignKey("workspaces.Session", models.CASCADE, related_name="+")
    sign_in_digest = models.CharField(max_length=64, db_index=True)  # signing out ends the pass
    ticket_digest = models.CharField(max_length=64, null=True, unique=True)
    cookie_digest = models.CharField(max_length=64, null=True, unique=True)
    created_at = models.DateTimeField(default=timezone.now)


class ChangeCount(models.Model):
    """How many changes a person has asked for in the day that began with their first."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    since = models.DateTimeField()
    count = models.PositiveIntegerField()


class Mail(models.Model):
    """A mail that waits to be sent."""

    recipient = models.CharField(max_length=254, db_index=True)
    sealed = models.TextField()  # its subject and body
    attempts = models.PositiveIntegerField(default=0)
    problem = models.TextField(default="")  # of the last attempt
    due_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
