"""Who may sign up, and what sign-in attempts are counted against."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest

from podbay.accounts import people
from podbay.accounts.models import User
from podbay.config import config


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return config().signup != "closed"

    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        super().save_user(request, user, form, commit=False)
        if commit:
            people.register(user, needs_approval=config().signup == "approval")
        return user

    def get_client_ip(self, request: HttpRequest) -> str:
        try:
            return super().get_client_ip(request)
        except ImproperlyConfigured:  # it came through fewer proxies than PODBAY_PROXY_COUNT
            return request.META["REMOTE_ADDR"]

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        """allauth's own key holds the Host header, so each port written there would get fresh attempts."""
        return credentials.get("email", credentials.get("username", "")).lower()

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if message_template != "account/messages/logged_in.txt":  # the page itself shows that
            super().add_message(request, level, message_template, *args, **kwargs)
