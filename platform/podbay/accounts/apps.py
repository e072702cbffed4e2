"""The Django app for accounts."""

from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in, user_logged_out, user_login_failed
from django.db.models.signals import post_delete, post_save


class AccountsConfig(AppConfig):
    name = "podbay.accounts"

    def ready(self) -> None:
        """Record sign-ins, end Jupyter's cookies with the console's, and keep invitations up to date."""
        from allauth.account import signals

        from podbay.accounts import gateway_tickets, invitations, sign_in_log

        post_delete.connect(invitations.end_with_membership, sender="workspaces.Membership")
        post_save.connect(invitations.follow_role, sender="workspaces.Membership")
        user_logged_in.connect(sign_in_log.note_sign_in)
        user_login_failed.connect(sign_in_log.note_failure)
        user_logged_out.connect(gateway_tickets.revoke_on_sign_out)
        for new_password in (signals.password_set, signals.password_changed, signals.password_reset):
            new_password.connect(gateway_tickets.revoke_others)
