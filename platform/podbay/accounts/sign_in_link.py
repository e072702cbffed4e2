"""A link that signs somebody in once, for those who have no password or have forgotten it."""

from typing import cast

from allauth.account.forms import SetPasswordForm
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from podbay.accounts import gateway_tickets, known_browsers, people
from podbay.accounts.models import User
from podbay.settings.config import config
from workspaces.changes.locks import locked
from workspaces.errors import Refusal

NEW_PASSWORD_SECONDS = 3600  # how long after a link's use the old password is not asked for
_USED_AT = "link_used_at"
_NEXT_PAGE = "after_link"


class _Links(PasswordResetTokenGenerator):
    """Its tokens depend on the time of the last sign-in, so using one spends it. They last three days."""

    key_salt = "podbay.sign_in_link"

    def _make_hash_value(self, user: User, timestamp: int) -> str:  # type: ignore[override]
        return f"{user.pk}{user.password}{user.last_login and user.last_login.timestamp()}{timestamp}"


def link_for(user: User) -> str:
    """Make the address that signs this person in once."""
    return config().console_url + reverse("sign_in_link", args=[user.pk, _Links().make_token(user)])


@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    """Show a button, and sign in when it is pressed. Chat previews and mail scanners only fetch the page."""
    user = _holder(user_id, token)
    if user and request.method != "POST":
        return render(request, "account/sign_in_link.html", {"holder": user})
    if user:
        with locked(users=[user_id]):  # of two clicks at once, one finds the link spent
            if user := _holder(user_id, token):
                return let_in(request, user, settings.LOGIN_REDIRECT_URL)
    if request.user.pk == user_id:
        return redirect(settings.LOGIN_REDIRECT_URL)
    spent = Refusal(
        "link_spent", "That link was already used, or is too old.", "Sign in, or ask for a new one."
    )
    return render(request, "console/error.html", {"refusal": spent}, status=410)


def let_in(request: HttpRequest, user: User, next_page: str) -> HttpResponse:
    """Sign in a link's holder, and lead to `next_page`: by way of choosing a password, if they have none."""
    login(request, user, backend=settings.AUTHENTICATION_BACKENDS[0])
    request.session[_USED_AT], request.session[_NEXT_PAGE] = timezone.now().timestamp(), next_page
    response = redirect("choose_password" if _needs_password(user) else next_page)
    known_browsers.remember(response, user)
    return response


@sensitive_post_parameters()
@login_required
@require_http_methods(["GET", "POST"])
def choose_password(request: HttpRequest) -> HttpResponse:
    """Set a password without giving the old one, which only somebody who has just used a link may do."""
    if timezone.now().timestamp() > request.session.get(_USED_AT, 0) + NEW_PASSWORD_SECONDS:
        return redirect("account_change_password")
    user = cast(User, request.user)
    form = SetPasswordForm(data=request.POST if request.method == "POST" else None, user=user)
    if not form.is_valid():
        return render(request, "account/choose_password.html", {"form": form})
    form.save()
    del request.session[_USED_AT]
    gateway_tickets.revoke_others(request, user)
    update_session_auth_hash(request, user)
    messages.success(request, f"From now on, sign in as {user.username} with that password.")
    return redirect(request.session.pop(_NEXT_PAGE, settings.LOGIN_REDIRECT_URL))


def _holder(user_id: int, token: str) -> User | None:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    return user if user and _Links().check_token(user, token) else None


def _needs_password(user: User) -> bool:
    """Whoever runs `podbay up` needs none, as each run prints them a new link."""
    runs_podbay_up = config().under_up and user == people.oldest_admin()
    return not user.has_usable_password() and not runs_podbay_up
