"""The page that an invitation leads to."""

from allauth.account.adapter import get_adapter
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from podbay.accounts import invitations, sign_in_link
from podbay.accounts.models import Invitation, User
from podbay.console.pages import refusal_page
from podbay.settings.config import config
from workspaces.access import permissions
from workspaces.errors import Refusal
from workspaces.models import Role


@require_http_methods(["GET", "HEAD", "POST"])
def join(request: HttpRequest, key: str) -> HttpResponse:
    """Show an invitation, and accept it when its button is pressed. Mail scanners only fetch the page."""
    invitation = invitations.find(key)
    user = request.user if request.user.is_authenticated else None
    if invitation and user and _has_joined(user, invitation):
        return redirect("project", invitation.project_id)
    if invitation is None or not invitations.is_open(invitation):
        return refusal_page(request, invitations.Spent())
    newcomer = invitations.account_to_sign_in(invitation)
    joiner = newcomer or (user if invitation.account in (None, user) else None)
    if joiner and request.method == "POST":
        return _accept(request, invitation, joiner)
    if not user:
        invitations.remember(request, key)
    context = {
        "invitation": invitation,
        "joiner": joiner,
        "may_sign_up": not invitation.account and get_adapter().is_open_for_signup(request),
        "needs_approval": config().signup == "approval" and not invitations.makes_accounts(invitation),
    }
    return render(request, "console/join.html", context)


def _has_joined(user: User, invitation: Invitation) -> bool:
    is_theirs = invitation.account in (None, user)
    return is_theirs and permissions.may(user, invitation.project_id, Role(invitation.role))


def _accept(request: HttpRequest, invitation: Invitation, user: User) -> HttpResponse:
    try:
        invitations.accept(invitation, user)
    except Refusal as refusal:
        return refusal_page(request, refusal)
    home = reverse("project", args=[invitation.project_id])
    if user != request.user:
        return sign_in_link.let_in(request, user, home)
    messages.success(request, f"You have joined {invitation.project}.")
    return redirect(home)
