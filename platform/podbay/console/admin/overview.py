"""The administrators' first page."""

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from podbay.accounts.models import User
from podbay.administration.overview import overview
from podbay.administration.usage import Usage
from podbay.console.admin import chart
from podbay.console.admin.pages import show
from podbay.console.pages import Request
from workspaces.models import Reservation


@require_safe
def index(request: Request) -> HttpResponse:
    """Show who holds IPUs and whether they use them, the queue, the disks, and use over time."""
    found, ahead = overview(), Reservation.objects.not_over(timezone.now())
    context = {
        "overview": found,
        "requests": ahead.filter(state=Reservation.State.REQUESTED).count(),
        "sign_ups": User.objects.filter(awaiting_approval=True).count(),
    }
    if request.htmx:
        return render(request, "console/admin/parts/now.html", context)
    usage = Usage()
    charts = {
        "ipus": chart.over_time(
            found.history, ["held", "in_use"], top=max(each.ipus for each in found.history)
        ),
        "waiting": chart.over_time(found.history, ["waiting"]),
        "chart": chart.draw(usage.rows("day")),
    }
    return show(request, "overview", "overview", usage=usage, **charts, **context)
