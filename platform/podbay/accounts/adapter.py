"""Fits allauth to Podbay: who may sign up, what sign-in attempts are counted against, and how mail goes."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from podbay.accounts import invitations, known_browsers, mail, people
from podbay.accounts.models import User
from podbay.settings.config import config
from workspaces.projects.members import MAX_MEMBERS

MAX_PENDING_ACCOUNTS = 2000


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        """Say whether one more person may sign up."""
        if (invitation := invitations.remembered(request)) and invitations.makes_accounts(invitation):
            return invitation.project.memberships.count() < MAX_MEMBERS
        if config().signup == "approval":
            return User.objects.filter(awaiting_approval=True).count() < MAX_PENDING_ACCOUNTS
        return config().signup == "open"

    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        """Make the account of somebody who has signed up, with their personal project."""
        super().save_user(request, user, form, commit=False)
        if commit:
            people.sign_up(request, user)
        return user

    # Sign-in limits

    def address_of(self, request: HttpRequest) -> str:
        """Give the sender's address, or the peer's if the expected proxy has not named one."""
        try:
            return super().get_client_ip(request)
        except ImproperlyConfigured:  # it came through fewer proxies than PODBAY_PROXY_COUNT
            return request.META["REMOTE_ADDR"]

    def get_client_ip(self, request: HttpRequest) -> str:
        """Name what allauth's limits for each address count against."""
        return known_browsers.counter_for(request) or self.address_of(request)

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        """allauth's own key holds the Host header, so each port written there would get fresh attempts."""
        typed = credentials.get("email", credentials.get("username", "")).lower()
        return known_browsers.counter_for(request) or f"anyone/{typed}"

    def post_login(self, request: HttpRequest, user: User, **options: Any) -> HttpResponse:
        """Finish a sign-in, and mark the browser as known to the account."""
        response = super().post_login(request, user, **options)
        known_browsers.remember(response, user)
        return response

    # Mail. allauth would build its links from the Host header, which the sender of a request chooses.

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        """Queue a mail, so that a slow mail server holds up no request."""
        site = {"name": "Podbay", "domain": config().console_host}
        message = self.render_mail(template_prefix, email, {"email": email, **context, "current_site": site})
        mail.queue(email, message.subject, message.body)

    def get_reset_password_from_key_url(self, key: str) -> str:
        return config().console_url + reverse("account_reset_password_from_key", args=key.split("-", 1))

    def get_email_confirmation_url(self, request: HttpRequest, emailconfirmation: Any) -> str:
        return config().console_url + reverse("account_confirm_email", args=[emailconfirmation.key])

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """Show allauth's message, unless it is needless or promises a mail that cannot be sent."""
        if message_template == "account/messages/email_confirmation_sent.txt" and not config().email_url:
            message_template = "account/messages/no_mail.txt"
        if message_template != "account/messages/logged_in.txt":  # the page itself shows that
            super().add_message(request, level, message_template, *args, **kwargs)
