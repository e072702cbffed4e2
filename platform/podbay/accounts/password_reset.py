"""The page for a forgotten password, which needs a mail server."""

from allauth.account import views
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from podbay.settings.config import config
from workspaces.errors import Refusal


def ask_for_mail(request: HttpRequest) -> HttpResponse:
    """Show the form that mails a reset link, or say what to do where no mail can be sent."""
    if config().email_url:
        return views.password_reset(request)
    refusal = Refusal(
        "no_mail",
        "This Podbay cannot send mail.",
        "Ask an administrator for a sign-in link. With it you can choose a new password under Account.",
    )
    return render(request, "console/error.html", {"refusal": refusal})
