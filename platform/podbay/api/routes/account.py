"""Routes for the caller's own account, tokens and secrets."""

from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts import tokens
from podbay.accounts.models import ApiToken
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find, find_by
from podbay.api.schemas.accounts import Me, NewToken
from podbay.api.schemas.projects import OwnSecretValue
from podbay.api.serializers import IssuedToken, SecretOut, TokenOut
from workspaces.models import Secret
from workspaces.projects import secrets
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
def create_token(request: Request, body: NewToken) -> Status[ApiToken]:
    """Make a personal token. Its secret is shown only in this answer."""
    secret = None

    def issue() -> UUID:
        nonlocal secret
        token, secret = tokens.issue(request.auth, **body.given())
        return token.id

    token = find(request.auth.tokens.all(), idempotency.once(request, issue), "token")
    vars(token)["token"] = secret
    return Status(201, token)


@router.delete("/tokens/{id}", response={204: None})
def revoke_token(request: Request, id: str) -> Status[None]:
    """Revoke a token. Connections that were opened with it close within seconds."""
    tokens.revoke(find(request.auth.tokens.all(), id, "token"), actor=request.auth)
    return Status(204, None)


@router.get("/me/secrets", response=list[SecretOut])
@paginate(Pages)
def list_own_secrets(request: Request) -> QuerySet[Secret]:
    """List the names of your own secrets. No route gives a value back."""
    return secrets.own(request.auth)


@router.put("/me/secrets/{name}", response=SecretOut)
def store_own_secret(request: Request, name: str, body: OwnSecretValue) -> Secret:
    """Store a secret that only your sessions get: in your own workspaces and jobs, and where you agree."""
    return secrets.store_own(name, actor=request.auth, **body.given())


@router.delete("/me/secrets/{name}", response={204: None})
def delete_own_secret(request: Request, name: str) -> Status[None]:
    secrets.delete(find_by(secrets.own(request.auth), "secret", name=name), actor=request.auth)
    return Status(204, None)
