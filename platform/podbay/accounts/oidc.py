"""Sign-in through the operator's OpenID Connect provider.

A person is known by issuer and subject alone. An email address never leads into an existing account.
"""

import logging
from collections.abc import Callable
from typing import Any

from allauth.decorators import rate_limit
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from allauth.socialaccount.providers.openid_connect import views
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from requests import RequestException

from podbay.accounts import people
from podbay.accounts.models import User
from podbay.web import problems

log = logging.getLogger(__name__)


class ProviderAdapter(DefaultSocialAccountAdapter):
    def save_user(self, request: HttpRequest, sociallogin: SocialLogin, form: Any = None) -> User:
        """Make the account of somebody whom the provider has signed in for the first time."""
        with transaction.atomic():
            user = super().save_user(request, sociallogin, form)
            if form is None:  # with a form, the account adapter has registered them
                people.sign_up(request, user)
        return user

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, **_: Any
    ) -> None:
        """Tell the operator why a sign-in failed."""
        log.warning("A sign-in through OpenID Connect failed: %s", exception or error)


def _explaining_outages(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except RequestException as error:
            log.error("The provider at PODBAY_OIDC_ISSUER gave no usable answer: %s", error)
            refusal = problems.Unavailable(
                "provider_unavailable",
                "Podbay cannot reach the sign-in provider.",
                "Try again shortly, sign in with a password, or tell an administrator.",
            )
            return render(request, "console/error.html", {"refusal": refusal}, status=refusal.status)

    return guarded


# These stand in front of allauth's own routes.
urlpatterns = [
    path(
        "<str:provider_id>/login/",
        _explaining_outages(rate_limit(action="provider_login")(views.login)),
        name="openid_connect_login",
    ),
    path(
        "<str:provider_id>/login/callback/",
        _explaining_outages(views.callback),
        name="openid_connect_callback",
    ),
]
