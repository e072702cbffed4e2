"""How a browser that is signed in to the console gets through the gateway, which has another origin."""

from collections.abc import Collection
from datetime import timedelta
from typing import cast
from uuid import UUID

from django.http import HttpRequest
from django.utils import timezone

from podbay.accounts.models import GatewayPass, User
from workspaces.access.tokens import digest, new_token
from workspaces.models import Deployment, Session

TICKET_LIFE = timedelta(seconds=60)
COOKIE_LIFE = timedelta(days=14)
MAX_PASSES = 50  # of one person to one session; each time that they open it makes one

Place = Session | Deployment


def issue_ticket(request: HttpRequest, user: User, place: Place) -> str:
    """Make a ticket that lets this browser into one session or deployment, once and within a minute."""
    return _issue(user, place, _sign_in_digest(request))


def pass_on(cookies: Collection[str], session: Session) -> str | None:
    """Make a ticket for a browser that is in this session already, to take to an app's origin."""
    held = GatewayPass.objects.filter(session=session, cookie_digest__in=map(digest, cookies)).first()
    return _issue(held.user, session, held.sign_in_digest) if held else None


def _issue(user: User, place: Place, sign_in_digest: str) -> str:
    ticket = new_token("")
    GatewayPass.objects.create(
        user=user, sign_in_digest=sign_in_digest, ticket_digest=digest(ticket), **_for(place)
    )
    theirs = GatewayPass.objects.filter(user=user, **_for(place))
    GatewayPass.objects.filter(
        pk__in=list(theirs.order_by("-id").values_list("id", flat=True)[MAX_PASSES:])
    ).delete()
    return ticket


def redeem(ticket: str, place: Place) -> str | None:
    """Exchange a fresh and unused ticket for a cookie."""
    cookie = new_token("")
    fresh = GatewayPass.objects.filter(created_at__gt=timezone.now() - TICKET_LIFE, **_for(place))
    redeemed = fresh.filter(ticket_digest=digest(ticket)).update(
        ticket_digest=None, cookie_digest=digest(cookie)
    )
    return cookie if redeemed else None


def authenticate_all(cookies: Collection[str]) -> dict[tuple[str, UUID], User]:
    """Find the active people who hold these cookies, by cookie and by the id of the place that it is for."""
    by_digest: dict[str | None, str] = {digest(cookie): cookie for cookie in cookies}
    found = GatewayPass.objects.filter(cookie_digest__in=by_digest, user__is_active=True)
    return {
        (by_digest[each.cookie_digest], cast(UUID, each.session_id or each.deployment_id)): each.user
        for each in found.select_related("user")
    }


def revoke_on_sign_out(request: HttpRequest, **_: object) -> None:
    """Shut a browser that signs out of the console out of Jupyter too."""
    GatewayPass.objects.filter(sign_in_digest=_sign_in_digest(request)).delete()


def revoke_others(request: HttpRequest, user: User, **_: object) -> None:
    """Shut a person's other browsers out of Jupyter, as out of the console, after a change of password."""
    GatewayPass.objects.filter(user=user).exclude(sign_in_digest=_sign_in_digest(request)).delete()


def _for(place: Place) -> dict[str, Place]:
    return {"session" if isinstance(place, Session) else "deployment": place}


def _sign_in_digest(request: HttpRequest) -> str:
    """Name this browser's sign-in. It is kept in the session, whose own key changes with the password."""
    return request.session.setdefault("sign_in_digest", digest(request.session.session_key or ""))
