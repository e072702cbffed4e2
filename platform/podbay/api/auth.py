"""Who is calling."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from podbay.accounts import daily_changes, tokens
from podbay.accounts.models import User
from podbay.api import idempotency
from workspaces.errors import Forbidden


class Request(HttpRequest):
    auth: User


class PersonalToken(HttpBearer):
    def __call__(self, request: HttpRequest) -> User | None:
        user = self.authenticate(request, token_of(request))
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


def token_of(request: HttpRequest) -> str:
    return tokens.from_header(request.headers.get("Authorization", ""))
