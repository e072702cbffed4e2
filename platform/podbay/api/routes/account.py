"""Routes for the caller's own account and tokens."""

from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts import tokens
from podbay.accounts.models import ApiToken
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find
from podbay.api.schemas.accounts import IssuedToken, Me, NewToken, TokenOut
from workspaces.quotas import allowances

router = Router(tags=["Account"])


@router.get("/me", response=Me, summary="Get your account")
def who_am_i(request: Request) -> dict[str, object]:
    """Give your account, its quotas, and what you use of them."""
    user, allowance = request.auth, allowances.user_allowance(request.auth)
    return {
        "username": user.username,
        "email": user.email,
        "is_admin": user.is_admin,
        "quota": allowance.limits,
        "usage": allowance.used(timezone.now()),
    }


@router.get("/tokens", response=list[TokenOut])
@paginate(Pages)
def list_tokens(request: Request) -> QuerySet[ApiToken]:
    return request.auth.tokens.all()


@router.post("/tokens", response={201: IssuedToken}, openapi_extra=idempotency.DOCUMENTED)
def create_token(request: Request, body: NewToken) -> Status[dict[str, object]]:
    """Make a personal token. Its secret is shown only in this answer."""
    secret = None

    def issue() -> UUID:
        nonlocal secret
        token, secret = tokens.issue(request.auth, body.name)
        return token.id

    token = find(request.auth.tokens.all(), idempotency.once(request, issue), "token")
    return Status(201, {**vars(token), "token": secret})


@router.delete("/tokens/{id}", response={204: None})
def revoke_token(request: Request, id: str) -> Status[None]:
    """Revoke a token. Connections that were opened with it close within seconds."""
    tokens.revoke(find(request.auth.tokens.all(), id, "token"), actor=request.auth)
    return Status(204, None)
