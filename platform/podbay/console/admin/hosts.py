"""The fleet, and each host's buttons."""

from collections.abc import Callable

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.administration import listings
from podbay.console.admin.fields import ReasonForm, identifier
from podbay.console.admin.pages import ask, show
from podbay.console.pages import Request, page_of, posted, refusals_as_messages
from workspaces.fleet import hosts
from workspaces.models import Host, Session, Workspace
from workspaces.wording import counted


class HostForm(forms.Form):
    name = identifier("Lower-case letters, digits and dashes, as in pod16-a.")


@require_safe
def index(request: Request) -> HttpResponse:
    """Show every host's IPUs, and who holds them."""
    page = page_of(request, listings.hosts())
    pods = [(host, listings.ipus_of(host)) for host in page]
    context = {"page": page, "pods": pods, "waiting": Session.objects.waiting().count()}
    if request.htmx:
        return render(request, "console/admin/parts/fleet.html", context)
    return show(request, "hosts", "hosts", **context)


@require_safe
def detail(request: Request, name: str) -> HttpResponse:
    """Show one host."""
    host = _find(name)
    context = {"host": host, "ipus": listings.ipus_of(host)}
    if request.htmx:
        return render(request, "console/admin/parts/pod.html", context)
    return show(request, "hosts", "host", title=host.name, **context)


def add(request: Request) -> HttpResponse:
    """Ask for a name, add the host, and show the command that joins it."""

    def act(name: str) -> HttpResponse:
        return _how_to_join(request, *hosts.add(name, actor=request.user))

    intro = "Next you get the command that joins the machine."
    return ask(
        request, "hosts", HostForm(posted(request)), act, title="Add a host", intro=intro, button="Add"
    )


@require_POST
def cordon(request: Request, name: str) -> HttpResponse:
    """Keep new sessions off a host."""
    with refusals_as_messages(request):
        hosts.cordon(_find(name), actor=request.user)
        messages.success(request, f"{name} takes no new sessions. Those it has run on.")
    return redirect("admin:host", name)


@require_POST
def uncordon(request: Request, name: str) -> HttpResponse:
    """Let a host take sessions again."""
    with refusals_as_messages(request):
        hosts.uncordon(_find(name), actor=request.user)
        messages.success(request, f"{name} may take sessions again.")
    return redirect("admin:host", name)


def drain(request: Request, name: str) -> HttpResponse:
    """Ask for a reason, and stop a host's sessions."""
    host = _find(name)

    def act(reason: str) -> HttpResponse:
        hosts.drain(host, actor=request.user, why=reason)
        return redirect("admin:host", name)

    intro = "Its sessions stop now, and it takes no new ones until you uncordon it. Files are kept."
    return ask(request, "hosts", ReasonForm(posted(request)), act, **_warning(host, "Drain", intro))


def replace_token(request: Request, name: str) -> HttpResponse:
    """Ask first, and then give a host a new token."""
    host = _find(name)

    def act() -> HttpResponse:
        return _how_to_join(request, host, hosts.replace_token(host, actor=request.user))

    intro = "The host is silent until its agent has the new token. Its sessions run on."
    return _confirm(request, act, _warning(host, "Replace the token of", intro, button="Replace the token"))


def revoke_token(request: Request, name: str) -> HttpResponse:
    """Ask first, and then shut a host out."""
    host = _find(name)

    def act() -> HttpResponse:
        hosts.revoke_token(host, actor=request.user)
        return redirect("admin:host", name)

    intro = "The host is shut out at once. Its sessions keep their IPUs until their deadlines."
    return _confirm(request, act, _warning(host, "Revoke the token of", intro, button="Revoke the token"))


def remove(request: Request, name: str) -> HttpResponse:
    """Ask first, and then take a host out of the fleet."""
    host = _find(name)

    def act() -> HttpResponse:
        hosts.retire(host, actor=request.user)
        messages.success(request, f"Removed {name}.")
        return redirect("admin:hosts")

    intro = (
        "Its token stops working, and any session it still has is ended. Nothing is deleted from its disks."
    )
    stored = Workspace.objects.kept().filter(storage_pool=host.storage_pool).count()
    if stored and listings.storage_pools().get(host.storage_pool) == [name]:
        intro += f" No other host has its storage pool, so {counted(stored, 'workspace')} could not start."
    return _confirm(request, act, _warning(host, "Remove", intro))


def _find(name: str) -> Host:
    return get_object_or_404(listings.hosts(), name=name)


def _confirm(request: Request, act: Callable[[], HttpResponse], warning: dict[str, object]) -> HttpResponse:
    return ask(request, "hosts", forms.Form(posted(request)), act, **warning)


def _warning(host: Host, verb: str, intro: str, button: str = "") -> dict[str, object]:
    back = reverse("admin:host", args=[host.name])
    return {
        "title": f"{verb} {host}?",
        "intro": intro,
        "button": button or verb,
        "danger": True,
        "back": back,
    }


def _how_to_join(request: Request, host: Host, token: str) -> HttpResponse:
    return show(
        request, "hosts", "join", title=f"Join {host}", host=host, command=listings.join_command(token)
    )
