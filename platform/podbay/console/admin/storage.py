"""Where workspaces' files are, and moving them."""

from typing import Any
from uuid import UUID

from django import forms
from django.db.models import F
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from podbay.administration import listings
from podbay.console.admin.fields import text_filter
from podbay.console.admin.pages import ask, chosen, show
from podbay.console.fields import Card, Cards
from podbay.console.pages import Request, posted
from podbay.console.tables import table_of
from workspaces.models import Move
from workspaces.storage import moves

RECENT_MOVES = 5
LARGEST_IN_TRASH = 20


class Filters(forms.Form):
    search = text_filter("Workspace")
    user = text_filter("Owner")
    storage_pool = text_filter("Storage pool")


@require_safe
def index(request: Request) -> HttpResponse:
    """List everybody's workspaces, the recent moves, and the largest in the trash."""
    filters = Filters(request.GET)
    deleted = listings.trash(user=chosen(filters).get("user", ""))
    columns: dict[str, Any] = {
        "name": Lower("name"),
        "owner": Lower("owner__username"),
        "pool": F("storage_pool"),
        "size": F("disk_bytes"),
    }
    context = {
        "table": table_of(request, listings.workspaces(**chosen(filters)), columns=columns, default="-size"),
        "moves": Move.objects.select_related("volume")[:RECENT_MOVES],
        "trash": deleted[:LARGEST_IN_TRASH],
        "trash_bytes": deleted.total_bytes(),
        "pools": listings.storage_pools(),
    }
    if request.htmx:
        return render(request, "console/admin/parts/storage.html", context)
    return show(request, "storage", "storage", filters=filters, **context)


def move(request: Request, id: UUID) -> HttpResponse:
    """Ask for a storage pool, and move a workspace there."""
    workspace = get_object_or_404(listings.workspaces(), pk=id)

    def act(storage_pool: str) -> HttpResponse:
        moves.move(workspace, storage_pool, actor=request.user)
        return redirect("admin:storage")

    others = {
        pool: hosts for pool, hosts in listings.storage_pools().items() if pool != workspace.storage_pool
    }
    form = forms.Form(posted(request))
    form.fields["storage_pool"] = forms.ChoiceField(
        label="To the storage pool",
        widget=Cards,
        choices=[(pool, Card(pool, f"on {', '.join(hosts)}")) for pool, hosts in others.items()],
        error_messages={"required": "Choose a pool."},
    )
    intro = "It cannot start while it moves. The old copy goes only once the new one is verified."
    return ask(request, "storage", form, act, title=f"Move {workspace}", intro=intro, button="Move")
