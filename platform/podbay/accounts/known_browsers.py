"""Tells a person's own browser from a stranger's, so that the stranger's wrong guesses cannot shut them out.

A browser that has signed in keeps a signed cookie, and its attempts at that account are counted apart.
"""

from django.conf import settings
from django.db.models import Q
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from podbay.accounts.models import User

COOKIE_SECONDS = 365 * 24 * 3600


def remember(response: HttpResponseBase, user: User) -> None:
    """Set the cookie that marks a browser as known to this account."""
    response.set_signed_cookie(
        settings.KNOWN_BROWSER_COOKIE_NAME,
        str(user.pk),
        max_age=COOKIE_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=settings.SESSION_COOKIE_SECURE,
    )


def counter_for(request: HttpRequest) -> str:
    """Name the counter for this attempt to sign in, if its browser is known to that account."""
    if not request.resolver_match or request.resolver_match.url_name != "account_login":
        return ""
    known = request.get_signed_cookie(settings.KNOWN_BROWSER_COOKIE_NAME, None, max_age=COOKIE_SECONDS)
    typed = request.POST.get("login", "").strip()
    if not known or not typed or "\0" in typed:
        return ""
    # One's own address could be another's username, and must not buy guesses at that account.
    named = User.objects.filter(
        Q(username__iexact=typed) | Q(email__iexact=typed) | Q(emailaddress__email__iexact=typed)
    )
    return f"browser/{known}" if set(named.values_list("pk", flat=True)) == {int(known)} else ""
