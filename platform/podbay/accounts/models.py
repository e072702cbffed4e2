"""Accounts, and the credentials and counts that belong to them."""

import uuid

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone

from workspaces.access import scopes


class User(AbstractUser):
    awaiting_approval = models.BooleanField(default=False)
    deleted_at = models.DateTimeField(null=True)  # only the row stays, for usage and the audit log

    token: "ApiToken | None" = None  # with which this request came

    class Meta:
        ordering = ["username"]

    @property
    def is_admin(self) -> bool:
        return scopes.administers(self)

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
    expires_at = models.DateTimeField(null=True)
    read_only = models.BooleanField(default=False)
    project = models.ForeignKey("workspaces.Project", models.CASCADE, null=True, related_name="+")

    class Meta:
        ordering = ["-created_at", "id"]

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def is_limited(self) -> bool:
        return bool(self.expires_at or self.read_only or self.project_id)


class SshKey(models.Model):
    """A public key with which a person passes the jump host. Its fingerprint is all that is needed of it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.CASCADE, related_name="ssh_keys")
    name = models.CharField(max_length=100)
    algorithm = models.CharField(max_length=64)
    fingerprint = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-created_at", "id"]
        # Not unique by itself: a public key is no secret, so anybody could take another's first.
        constraints = [
            models.UniqueConstraint(fields=["user", "fingerprint"], name="one_key_per_fingerprint")
        ]


class Invitation(models.Model):
    """A way into a project: for one person on a roster, or with no `email` for all who have its link."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey("workspaces.Project", models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=16)
    email = models.CharField(max_length=254, default="")
    issued_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    by_administrator = models.BooleanField(
        default=False
    )  # so it may make an account, or sign in to a new one
    account = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")  # that it is for, if known
    expires_at = models.DateTimeField()
    accepted_at = models.DateTimeField(null=True)  # after which one person's is spent

    class Meta:
        ordering = ["email", "expires_at", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "email", "by_administrator"],
                condition=~models.Q(email=""),
                name="one_invitation_per_address",
            )
        ]


class GatewayPass(models.Model):
    """A browser's way into a session or a deployment's pages: a one-time ticket, and then a cookie."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    session = models.ForeignKey("workspaces.Session", models.CASCADE, null=True, related_name="+")
    deployment = models.ForeignKey("workspaces.Deployment", models.CASCADE, null=True, related_name="+")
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
