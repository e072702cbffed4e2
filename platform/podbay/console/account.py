"""A person's own page: quota, secrets, keys and tokens."""

from datetime import timedelta
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from podbay.accounts import host_keys, tokens
from podbay.accounts.models import User
from podbay.console.fields import refusals_beside_fields
from podbay.console.pages import Request, posted, signed_in
from podbay.settings.config import config
from workspaces.models import Project
from workspaces.projects import git_keys, secrets
from workspaces.quotas.allowances import user_allowance

USUAL_DAYS = 90


class TokenForm(forms.Form):
    name = forms.CharField(label="Token name", help_text="Say where you will use it, such as “laptop”.")
    days = forms.TypedChoiceField(
        label="Expires",
        coerce=int,
        empty_value=None,
        initial=USUAL_DAYS,
        required=False,
        choices=[(7, "In a week"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), (0, "Never")],
    )
    project = forms.ChoiceField(label="Reaches", required=False)
    read_only = forms.BooleanField(
        label="Only reads", help_text="It changes nothing, and enters no session.", required=False
    )

    def __init__(self, data: Any, user: User) -> None:
        super().__init__(data)
        projects = [(str(each.id), f"Only {each}") for each in Project.objects.visible_to(user)]
        cast(forms.ChoiceField, self.fields["project"]).choices = [("", "All that you can"), *projects]


@signed_in
@require_http_methods(["GET", "POST"])
def account(request: Request) -> HttpResponse:
    """Show a person's quotas, secrets and tokens, and make a token."""
    form, secret = TokenForm(posted(request), request.user), ""
    if form.is_valid():
        with refusals_beside_fields(form):
            given = dict(form.cleaned_data)
            days = USUAL_DAYS if (chosen := given.pop("days")) is None else chosen
            expires_at = timezone.now() + timedelta(days=days) if days else None
            _, secret = tokens.issue(request.user, expires_at=expires_at, **given)
            form = TokenForm(None, request.user)
    allowance = user_allowance(request.user)
    context = {
        "form": form,
        "secret": secret,
        "tokens": request.user.tokens.select_related("project"),
        "secrets": secrets.own(request.user),
        "git_key": git_keys.find(request.user),
        "ssh_keys": request.user.ssh_keys.all(),
        "jump_host_line": host_keys.jump_host_line(),
        "quota": allowance.limits,
        "used": allowance.used(timezone.now()),
        "console_url": config().console_url,
    }
    return render(request, "console/account.html", context)


@signed_in
@require_POST
def revoke_token(request: Request, id: UUID) -> HttpResponse:
    """Revoke one of a person's own tokens."""
    token = get_object_or_404(request.user.tokens, pk=id)
    tokens.revoke(token, actor=request.user)
    messages.success(request, f"Revoked {token.name}.")
    return redirect("account")
