"""Deciding on reservations, and scheduling maintenance."""

from collections.abc import Callable
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from podbay.console.fields import Card, Cards
from podbay.console.pages import Request, posted, reader_zone, refusals_as_messages
from podbay.console.reservations import PeriodForm, ask_for_period
from workspaces.models import Host, Reservation
from workspaces.reservations import maintenance
from workspaces.reservations.periods import DoesNotFit


class Checkboxes(Cards, forms.CheckboxSelectMultiple):
    input_type = "checkbox"
    allow_multiple_selected = True


class MaintenanceForm(PeriodForm):
    hosts = forms.MultipleChoiceField(widget=Checkboxes)
    reason = forms.CharField(required=False, help_text="Optional. Everybody sees it.")


@require_POST
def decide(request: Request, id: UUID, how: Callable[..., None]) -> HttpResponse:
    """Grant a request, or decline it."""
    with refusals_as_messages(request):
        try:
            how(get_object_or_404(Reservation, pk=id), actor=request.user)
        except DoesNotFit as refusal:
            raise DoesNotFit(refusal.earliest, reader_zone(request)) from None
    return redirect("calendar")


def schedule_maintenance(request: Request) -> HttpResponse:
    """Ask for a time and hosts, and close them."""
    names = list(Host.objects.joined().values_list("name", flat=True))
    form = MaintenanceForm(posted(request), initial={"hosts": names})
    cast(forms.ChoiceField, form.fields["hosts"]).choices = [(name, Card(name)) for name in names]

    def act(**given: Any) -> None:
        maintenance.schedule(actor=request.user, **given)
        messages.success(request, "Scheduled. People see it here and on their pages.")

    intro = "No session is given time in this window. One that starts before it gets the time that is left."
    return ask_for_period(request, form, act, title="Schedule maintenance", intro=intro, button="Schedule")


@require_POST
def cancel_maintenance(request: Request, id: UUID) -> HttpResponse:
    """Call maintenance off, or end it early."""
    maintenance.cancel(get_object_or_404(maintenance.ahead(), pk=id), actor=request.user)
    return redirect("calendar")
