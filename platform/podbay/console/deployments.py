"""The Deployments page, and one deployment's page with what is done there."""

import shlex
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID

from django.contrib import messages
from django.db.models import F
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from podbay.accounts import gateway_tickets
from podbay.console import plots
from podbay.console.pages import Request, live_page, question, refusals_as_messages, signed_in
from podbay.console.tables import table_of
from podbay.web import links
from workspaces.access import permissions
from workspaces.deployments import actions as deployments
from workspaces.deployments import logs, traffic, versions
from workspaces.models import Deployment

SHOWN_CHARACTERS = 100_000
PLOTTED_MINUTES = 60


def find_deployment(request: Request, id: UUID) -> Deployment:
    return get_object_or_404(Deployment.objects.visible_to(request.user), pk=id)


@signed_in
@require_safe
def index(request: Request) -> HttpResponse:
    """List the deployments that a person sees."""
    columns: dict[str, Any] = {
        "name": Lower("name"),
        "owner": Lower("owner__username"),
        "created": F("created_at"),
    }
    rows, searched = Deployment.objects.visible_to(request.user), ("name", "owner__username", "project__name")
    table = table_of(request, rows, columns=columns, default="-created", searched=searched)
    return live_page(
        request, "console/deployments.html", "console/parts/deployment_list.html", {"table": table}
    )


@signed_in
@require_safe
def detail(request: Request, id: UUID) -> HttpResponse:
    """Show a deployment's state, requests, versions and log."""
    return live_page(
        request, "console/deployment.html", "console/parts/deployment_status.html", _page(request, id)
    )


def with_key(request: Request, id: UUID, key: str) -> HttpResponse:
    """Show a deployment's page with its new key. It is the answer to the form, as the key is kept nowhere."""
    response = render(request, "console/deployment.html", _page(request, id, key))
    response["Cache-Control"] = "no-store"
    return response


@signed_in
@require_safe
def log(request: Request, id: UUID) -> HttpResponse:
    """Send a deployment's logs, or for its page only their end."""
    text = logs.text_of(find_deployment(request, id), SHOWN_CHARACTERS if "end" in request.GET else None)
    return HttpResponse(text, content_type="text/plain; charset=utf-8")


@signed_in
@require_safe
def open_pages(request: Request, id: UUID) -> HttpResponse:
    """Send the browser to a deployment's own pages, with a ticket."""
    if not links.page_url(deployment := find_deployment(request, id)):
        return redirect("deployment", id)
    ticket = gateway_tickets.issue_ticket(request, request.user, deployment)
    query = urlencode({"ticket": ticket, "page": request.GET.get("page", "")})
    return redirect(f"{links.deployment_origin(id)}{links.APP_ENTRANCE}?{query}")


@signed_in
@require_POST
def act(request: Request, id: UUID, how: Callable[..., None], **given: Any) -> HttpResponse:
    """Wake a deployment, put it to sleep, or go back to a version."""
    deployment = find_deployment(request, id)
    with refusals_as_messages(request):
        how(deployment, actor=request.user, **given)
    return redirect("deployment", id)


@signed_in
def rotate_key(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then show a new key."""
    permissions.require_use(request.user, deployment := find_deployment(request, id))
    return question(
        request,
        None,
        lambda: with_key(request, id, deployments.rotate_key(deployment, actor=request.user)),
        title=f"Make a new key for {deployment}?",
        intro="The present key stops working at once, for all who call with it.",
        button="Make a new key",
        back=reverse("deployment", args=[id]),
    )


@signed_in
def delete(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then delete a deployment."""
    permissions.require_own(request.user, deployment := find_deployment(request, id))

    def delete_it() -> HttpResponse:
        deployments.delete(deployment, actor=request.user)
        messages.success(request, f"Deleted {deployment}.")
        return redirect("deployments")

    return question(
        request,
        None,
        delete_it,
        title=f"Delete {deployment}?",
        intro="Its address and its key end, and its versions and logs go with it.",
        button="Delete the deployment",
        danger=True,
        back=reverse("deployment", args=[id]),
    )


def _page(request: Request, id: UUID, key: str = "") -> dict[str, Any]:
    deployment = find_deployment(request, id)
    role = permissions.role_in(request.user, deployment.project_id)
    return {
        "deployment": deployment,
        "key": key,
        "url": links.deployment_url(id),
        "grpc_address": links.grpc_address(deployment),
        "page_url": links.page_url(deployment),
        "call": _example_call(deployment, key or "$KEY"),
        "plots": plots.of_traffic(traffic.last_minutes(deployment, PLOTTED_MINUTES)),
        "versions": versions.kept(deployment),
        "may_use": permissions.may_use(role, request.user, deployment),
        "may_delete": permissions.may_delete(role, request.user, deployment),
    }


def _example_call(deployment: Deployment, key: str) -> str:
    """Write commands for a shell: one that works as it is, and for a model, one that sends it a request."""
    url, curl = links.deployment_url(deployment.id), f'curl -H "Authorization: Bearer {key}"'
    tensorflow = f"{url}v1/models/{quote(deployment.model_name, safe='')}"
    calls = {
        "triton": [
            f"-X POST {url}v2/repository/index",
            f"--data-binary @request.json {url}v2/models/MODEL/infer",
        ],
        "tensorflow": [
            shlex.quote(f"{tensorflow}/metadata"),
            f"--data-binary @request.json {shlex.quote(f'{tensorflow}:predict')}",
        ],
        "command": [url],
    }
    return "\n".join(f"{curl} {call}" for call in calls[deployment.version.server])
