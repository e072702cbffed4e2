"""Routes for a project's members, and for inviting more."""

from typing import Any

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.accounts import invitations, rosters
from podbay.accounts.models import Invitation
from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find, find_by
from podbay.api.routes.projects import find_project
from podbay.api.schemas.projects import InvitationOut, MemberRole, NewLink
from podbay.api.serializers import IssuedLink, MemberOut, RosterOut
from workspaces.access import permissions
from workspaces.models import Membership, Role
from workspaces.projects import members

router = Router(tags=["Members"])

_CSV: dict[str, Any] = {
    "requestBody": {"required": True, "content": {"text/csv": {"schema": {"type": "string"}}}}
}


def _open_invitations(request: Request, id: str) -> QuerySet[Invitation]:
    project = find_project(request, id)
    permissions.require(request.auth, project.id, Role.OWNER)
    return invitations.open_ones(project)


@router.get("/projects/{id}/members", response=list[MemberOut])
@paginate(Pages)
def list_members(request: Request, id: str) -> QuerySet[Membership]:
    """List a project's members. A participant sees no other participant."""
    return members.listed_for(find_project(request, id), request.auth)


@router.put("/projects/{id}/members/{username}", response=MemberOut)
def set_member(request: Request, id: str, username: str, body: MemberRole) -> Membership:
    """Add a member, or change their role."""
    return members.set_member(find_project(request, id), username, Role(body.role), actor=request.auth)


@router.delete("/projects/{id}/members/{username}", response={204: None})
def remove_member(request: Request, id: str, username: str) -> Status[None]:
    """Remove a member. Their sessions and jobs in the project stop, and their workspaces pass to an owner."""
    listed = members.listed_for(find_project(request, id), request.auth)
    members.remove_member(find_by(listed, "member", user__username__iexact=username), actor=request.auth)
    return Status(204, None)


@router.post("/projects/{id}/roster", response=RosterOut, openapi_extra=_CSV)
def send_roster(request: Request, id: str) -> dict[str, object]:
    """Invite everybody in a CSV file with `email`, and optionally `username`, `name` and `role`.

    Only an administrator's roster makes accounts. If a row is bad nothing is made, and sending it again makes
    nothing twice.
    """
    invited = rosters.take(find_project(request, id), request.body, actor=request.auth)
    return {"items": invited, "count": len(invited)}


@router.get("/projects/{id}/invitations", response=list[InvitationOut])
@paginate(Pages)
def list_invitations(request: Request, id: str) -> QuerySet[Invitation]:
    """List the open invitations, without their addresses."""
    return _open_invitations(request, id)


@router.post("/projects/{id}/invitations", response={201: IssuedLink}, openapi_extra=idempotency.DOCUMENTED)
def issue_invitation_link(request: Request, id: str, body: NewLink | None = None) -> Status[Invitation]:
    """Make one link with which anybody can join."""
    project, options = find_project(request, id), body.given() if body else {}
    link_id = idempotency.once(
        request, lambda: invitations.issue_link(project, actor=request.auth, **options).id
    )
    return Status(201, find(_open_invitations(request, id), link_id, "invitation"))


@router.delete("/projects/{id}/invitations/{invitation}", response={204: None})
def withdraw_invitation(request: Request, id: str, invitation: str) -> Status[None]:
    """End an invitation. Those who have joined stay."""
    invitations.withdraw(find(_open_invitations(request, id), invitation, "invitation"), actor=request.auth)
    return Status(204, None)
