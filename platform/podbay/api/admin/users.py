"""Administrators' routes for accounts."""

from typing import Literal

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts import management
from podbay.accounts.models import User
from podbay.administration import listings
from podbay.api import idempotency
from podbay.api.admin.common import reason_in
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find_by
from podbay.api.schemas.accounts import NewUser, SignInLink, UserChange
from podbay.api.schemas.admin import Reason
from podbay.api.serializers import UserOut

router = Router(tags=["Administration: users"])


def _one(id: int) -> User:
    return find_by(listings.users(), "user", pk=id)


@router.get("/users", response=list[UserOut])
@paginate(Pages)
def list_users(
    request: Request,
    status: Literal["active", "pending", "suspended"] | None = None,
    username: str = "",
    search: str = "",
) -> QuerySet[User]:
    """List accounts. `search` matches part of a username or an email address."""
    return listings.users(status=status or "", username=username, search=search)


@router.post("/users", response={201: UserOut}, openapi_extra=idempotency.DOCUMENTED)
def create_user(request: Request, body: NewUser) -> Status[User]:
    """Make an active account with no password, whatever the sign-up mode. Give its owner a sign-in link."""
    id = idempotency.once(request, lambda: management.create(**body.given(), actor=request.auth).pk)
    return Status(201, _one(int(id)))


@router.get("/users/{id}", response=UserOut)
def get_user(request: Request, id: int) -> User:
    return _one(id)


@router.patch("/users/{id}", response=UserOut)
def change_user(request: Request, id: int, body: UserChange) -> User:
    """Make somebody an administrator, or no longer one."""
    if body.is_admin is not None:
        management.set_admin(_one(id), body.is_admin, actor=request.auth)
    return _one(id)


@router.delete("/users/{id}", response={204: None})
def delete_user(request: Request, id: int, hand_over_to: str = "") -> Status[None]:
    """Delete an account, with its credentials and home folders.

    Its work in a project goes to another owner. Projects that have none go to `hand_over_to`, a username, or
    else to the trash; that is refused if one has other members.
    """
    management.delete(_one(id), actor=request.auth, hand_over_to=hand_over_to)
    return Status(204, None)


@router.post("/users/{id}/approve", response=UserOut)
def approve_user(request: Request, id: int) -> User:
    management.approve(_one(id), actor=request.auth)
    return _one(id)


@router.post("/users/{id}/suspend", response=UserOut)
def suspend_user(request: Request, id: int, body: Reason | None = None) -> User:
    """Suspend an account: its sessions stop and its connections close. Its files are kept."""
    management.suspend(_one(id), actor=request.auth, why=reason_in(body))
    return _one(id)


@router.post("/users/{id}/reinstate", response=UserOut)
def reinstate_user(request: Request, id: int) -> User:
    management.reinstate(_one(id), actor=request.auth)
    return _one(id)


@router.post("/users/{id}/sign-in-link", response=SignInLink)
def issue_sign_in_link(request: Request, id: int) -> dict[str, str]:
    """Make a link that signs somebody in once, within three days."""
    return {"url": management.issue_sign_in_link(_one(id), actor=request.auth)}
