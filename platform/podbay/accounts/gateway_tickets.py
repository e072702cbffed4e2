"""How a browser that is signed in to the console gets through the gateway, which has another origin."""

from datetime import timedelta

from django.http import HttpRequest
from django.utils import timezone

from podbay.accounts.models import GatewayPass, User
from workspaces.access.tokens import digest, new_token
from workspaces.models import Session

TICKET_LIFE = timedelta(seconds=60)
MAX_PASSES = 50  # of one person to one session; each time that they open it makes one


def issue_ticket(request: HttpRequest, user: User, session: Session) -> str:
    ticket = new_token("")
    GatewayPass.objects.create(
        user=user, session=session, sign_in_digest=_sign_in_digest(request), ticket_digest=digest(ticket)
    )
    theirs = GatewayPass.objects.filter(user=user, session=session)
    GatewayPass.objects.filter(
        pk__in=list(theirs.order_by("-id").values_list("id", flat=True)[MAX_PASSES:])
    ).delete()
    return ticket


def redeem(ticket: str, session: Session) -> str | None:
    """The cookie for a ticket that is fresh and unused."""
    cookie = new_token("")
    fresh = GatewayPass.objects.filter(session=session, created_at__gt=timezone.now() - TICKET_LIFE)
    redeemed = fresh.filter(ticket_digest=digest(ticket)).update(
        ticket_digest=None, cookie_digest=digest(cookie)
    )
    return cookie if redeemed else None


def authenticate(cookies: tuple[str, ...], session: Session) -> User | None:
    passes = GatewayPass.objects.filter(session=session, user__is_active=True).select_related("user")
    found = passes.filter(cookie_digest__in=[digest(cookie) for cookie in cookies]).first()
    return found.user if found else None


def revoke_on_sign_out(request: HttpRequest, **_: object) -> None:
    GatewayPass.objects.filter(sign_in_digest=_sign_in_digest(request)).delete()


def revoke_others(request: HttpRequest, user: User, **_: object) -> None:
    """After a change of password, shut the person's other browsers out of Jupyter as out of the console."""
    GatewayPass.objects.filter(user=user).exclude(sign_in_digest=_sign_in_digest(request)).delete()


def _sign_in_digest(request: HttpRequest) -> str:
    """Names this browser's sign-in. It is kept in the session, whose own key changes with the password."""
    return request.session.setdefault("sign_in_digest", digest(request.session.session_key or ""))
