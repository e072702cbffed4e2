"""Sign-ins, in the audit log."""

from allauth.account.adapter import get_adapter
from django.core.cache import cache
from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.http import HttpRequest
from django.utils import timezone

from podbay.accounts.models import User
from workspaces.changes.audit import record

MAX_FAILURES_RECORDED = 100  # from one address in a day

_METHODS = {
    "sign_in_link": "link",
    "join": "link",
    "openid_connect_callback": "oidc",
    "socialaccount_signup": "oidc",
}


def note_sign_in(request: HttpRequest, user: User, **_: object) -> None:
    """Record a sign-in in the audit log."""
    route = request.resolver_match.url_name if request.resolver_match else None
    method = _METHODS.get(route or "", "password")
    record("user.signed_in", actor=user, user=user.username, method=method, address=_address(request))


def note_failure(credentials: dict[str, str], request: HttpRequest | None = None, **_: object) -> None:
    """Record a failed sign-in in the audit log.

    What was typed is kept only if it names an account, since people type passwords there by mistake.
    """
    typed = credentials.get("username") or credentials.get("email")
    named = User.objects.filter(Q(username__iexact=typed) | Q(email__iexact=typed)).first() if typed else None
    address = request and _address(request)
    counter = f"sign-in-failures:{timezone.now().date()}:{address}"
    if (recorded := cache.get(counter, 0)) < MAX_FAILURES_RECORDED:
        cache.set(counter, recorded + 1, 24 * 3600)
        record("user.sign_in_failed", user=named and named.username, address=address)


def _address(request: HttpRequest) -> str | None:
    try:
        return get_adapter().address_of(request)
    except PermissionDenied:
        return None
