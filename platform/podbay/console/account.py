"""A person's own page: quota and tokens."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from podbay.accounts import tokens
from podbay.console.fields import refusals_beside_fields
from podbay.console.pages import Request, signed_in
from podbay.settings.config import config
from workspaces.quotas.allowances import user_allowance


class TokenForm(forms.Form):
    name = forms.CharField(label="Token name", help_text="Say where you will use it, such as “laptop”.")


@signed_in
@require_http_methods(["GET", "POST"])
def account(request: Request) -> HttpResponse:
    """Show a person's quotas and tokens, and make a token."""
    form, secret = TokenForm(request.POST if request.method == "POST" else None), ""
    if form.is_valid():
        with refusals_beside_fields(form):
            _, secret = tokens.issue(request.user, form.cleaned_data["name"])
            form = TokenForm()
    allowance = user_allowance(request.user)
    context = {
        "form": form,
        "secret": secret,
        "tokens": request.user.tokens.all(),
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
