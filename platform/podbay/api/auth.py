"""Who is calling."""

import re

from django.http import HttpRequest
from ninja.security import HttpBearer

from podbay.accounts import daily_changes, tokens
from podbay.accounts.models import User
from podbay.api import idempotency
from workspaces.access import scopes
from workspaces.errors import Forbidden

# All that a token for one project may call. These routes find only that project's things.
_WITHIN_A_PROJECT = re.compile(
    r"GET /api/v1/(me|ssh|projects|machine-types|images|templates|availability|maintenance)"
    r"|\w+ /api/v1/((workspaces|sessions|jobs|deployments|trash|reservations)(/.*)?|projects/.+)",
    re.DOTALL,
)


class Request(HttpRequest):
    auth: User


class PersonalToken(HttpBearer):
    def __call__(self, request: HttpRequest) -> User | None:
        user = self.authenticate(request, token_of(request))
        if user:
            _check_limits(request, user)
        if user and not idempotency.is_repeat(request, user):
            daily_changes.check_request(user, request.method or "", request.path)
        return user

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        return tokens.authenticate(token) if token else None


class AdminToken(PersonalToken):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        """Give the token's owner, and refuse one who is no administrator."""
        user = super().authenticate(request, token)
        if user and not user.is_admin:
            raise Forbidden("admin_only", "Only administrators may do this.", "Ask an administrator.")
        return user


def _check_limits(request: HttpRequest, user: User) -> None:
    if request.method not in ("GET", "HEAD"):
        tokens.require_write(user)
    if scopes.only_project(user) and not _WITHIN_A_PROJECT.fullmatch(f"{request.method} {request.path}"):
        raise Forbidden("limited_token", "This token is for one project.", "Use one that is not limited.")


def token_of(request: HttpRequest) -> str:
    return tokens.from_header(request.headers.get("Authorization", ""))
