"""Accounts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import F
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from podbay.accounts import management
from podbay.accounts.models import User
from podbay.administration import listings
from podbay.console.admin.fields import ReasonForm, choice_filter, identifier, text_filter
from podbay.console.admin.pages import ask, chosen, show
from podbay.console.fields import code_field
from podbay.console.pages import Request, posted, refusals_as_messages
from podbay.console.tables import table_of
from workspaces.quotas.allowances import user_allowance


class Filters(forms.Form):
    status = choice_filter("Status", listings.USER_STATUSES)
    search = text_filter("Username or email")


class UserForm(forms.Form):
    username = identifier("Letters, digits and @ . + - _ characters.")
    email = forms.CharField(required=False, help_text="Optional.", widget=forms.EmailInput)


class HeirForm(forms.Form):
    hand_over_to = code_field(
        "Hand the rest over to",
        "A username. Left blank, their personal project and those that they had alone go to the trash.",
    )


@require_safe
def index(request: Request) -> HttpResponse:
    """List the accounts."""
    filters = Filters(request.GET)
    columns: dict[str, Any] = {"name": Lower("username"), "status": F("is_active"), "seen": F("last_login")}
    table = table_of(request, listings.users(**chosen(filters)), columns=columns)
    return show(request, "users", "users", table=table, filters=filters)


@require_safe
def detail(request: Request, id: int) -> HttpResponse:
    return _page(request, _find(id))


def create(request: Request) -> HttpResponse:
    """Ask for a name, make the account, and show its sign-in link."""

    def act(username: str, email: str) -> HttpResponse:
        person = management.create(username, email, actor=request.user)
        return _page(request, person, link=management.issue_sign_in_link(person, actor=request.user))

    intro = "Next you get a link that signs them in once, so that they can set a password."
    return ask(
        request, "users", UserForm(posted(request)), act, title="Add a user", intro=intro, button="Add"
    )


@require_POST
def approve(request: Request, id: int) -> HttpResponse:
    _change(request, id, management.approve, "can now sign in")
    return redirect("admin:users")


@require_POST
def reinstate(request: Request, id: int) -> HttpResponse:
    return _change(request, id, management.reinstate, "can sign in again")


@require_POST
def promote(request: Request, id: int) -> HttpResponse:
    return _change(request, id, partial(management.set_admin, is_admin=True), "is an administrator")


@require_POST
def demote(request: Request, id: int) -> HttpResponse:
    """Make somebody no longer an administrator."""
    return _change(
        request, id, partial(management.set_admin, is_admin=False), "is no longer an administrator"
    )


def suspend(request: Request, id: int) -> HttpResponse:
    """Ask for a reason, and suspend an account."""
    person = _find(id)

    def act(reason: str) -> HttpResponse:
        management.suspend(person, actor=request.user, why=reason)
        return redirect("admin:user", id)

    return ask(
        request,
        "users",
        ReasonForm(posted(request)),
        act,
        title=f"Suspend {person}?",
        intro="They are shut out at once, and their sessions stop. Their files are kept.",
        button="Suspend",
        danger=True,
        back=reverse("admin:user", args=[id]),
    )


def delete(request: Request, id: int) -> HttpResponse:
    """Ask who gets their work, and delete an account."""
    person = _find(id)

    def act(hand_over_to: str) -> HttpResponse:
        name = person.username
        management.delete(person, actor=request.user, hand_over_to=hand_over_to)
        messages.success(request, f"Deleted {name}.")
        return redirect("admin:users")

    return ask(
        request,
        "users",
        HeirForm(posted(request)),
        act,
        title=f"Delete {person}?",
        intro="Their sessions stop, and their tokens, secrets and home folders are removed for good. "
        "Their work in a project that has another owner goes to that owner.",
        button="Delete the account",
        danger=True,
        back=reverse("admin:user", args=[id]),
    )


@require_POST
def sign_in_link(request: Request, id: int) -> HttpResponse:
    """Show a new link that signs somebody in once."""
    person = _find(id)
    with refusals_as_messages(request):
        return _page(request, person, link=management.issue_sign_in_link(person, actor=request.user))
    return redirect("admin:user", id)


def _find(id: int) -> User:
    return get_object_or_404(listings.users(), pk=id)


def _change(request: Request, id: int, change: Callable[..., None], outcome: str) -> HttpResponse:
    person = _find(id)
    with refusals_as_messages(request):
        change(person, actor=request.user)
        messages.success(request, f"{person} {outcome}.")
    stepped_down = person == request.user and not person.is_admin
    return redirect("workspaces") if stepped_down else redirect("admin:user", id)


def _page(request: Request, person: User, **context: Any) -> HttpResponse:
    allowance = user_allowance(person)
    others = User.objects.filter(is_active=True, is_superuser=True).exclude(pk=person.pk)
    context["is_last_admin"] = person.is_admin and not others.exists()
    context |= {"quota": allowance.limits, "used": allowance.used(timezone.now())}
    return show(request, "users", "user", title=person.username, person=person, **context)
