"""A link that signs somebody in once, for those who have no password yet."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_GET

from podbay.accounts.models import User
from podbay.config import config


class _Links(PasswordResetTokenGenerator):
    """Its tokens depend on the time of the last sign-in, so using one spends it. They last three days."""

    key_salt = "podbay.sign_in_link"

    def _make_hash_value(self, user: User, timestamp: int) -> str:  # type: ignore[override]
        return f"{user.pk}{user.password}{user.last_login and user.last_login.timestamp()}{timestamp}"


def link_for(user: User) -> str:
    return config().console_url + reverse("sign_in_link", args=[user.pk, _Links().make_token(user)])


@require_GET
def sign_in(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user and _Links().check_token(user, token):
        login(request, user, backend=settings.AUTHENTICATION_BACKENDS[0])
    elif not request.user.is_authenticated:
        messages.error(request, "That link was already used, or is too old. Sign in, or ask for a new link.")
        return redirect(settings.LOGIN_URL)
    return redirect(settings.LOGIN_REDIRECT_URL)
