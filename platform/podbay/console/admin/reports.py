"""Usage and the audit log."""

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from podbay.administration import listings
from podbay.administration.usage import Usage
from podbay.console.admin import chart
from podbay.console.admin.fields import text_filter
from podbay.console.admin.pages import chosen, show
from podbay.console.fields import refusals_beside_fields
from podbay.console.pages import PAGE_SIZE, Request, page_of


class UsageFilters(forms.Form):
    since = forms.DateField(label="From", required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))
    user = text_filter("Username")


class EventFilters(forms.Form):
    kind = text_filter("Kind starts with")
    user = text_filter("Username")
    host = text_filter("Host")


@require_safe
def usage(request: Request) -> HttpResponse:
    """Show IPU-hours by day and by person, or send them as CSV."""
    filters = UsageFilters(request.GET)
    if filters.is_valid():
        with refusals_beside_fields(filters):
            used = Usage(**chosen(filters))
            if "csv" in request.GET:
                return used.as_csv("day_and_user")
            filters = UsageFilters({**filters.cleaned_data, "since": used.since, "until": used.until})
            page = Paginator(used.rows("user"), PAGE_SIZE).get_page(request.GET.get("page"))
            drawn = chart.draw(used.rows("day"))
            return show(request, "usage", "usage", filters=filters, usage=used, chart=drawn, page=page)
    return show(request, "usage", "usage", filters=filters, form=filters)


@require_safe
def events(request: Request) -> HttpResponse:
    """List the audit log."""
    filters = EventFilters(request.GET)
    page = page_of(request, listings.events(**chosen(filters)))
    rows = [(event, {name: value for name, value in event.data.items() if value != ""}) for event in page]
    return show(request, "events", "events", page=page, rows=rows, filters=filters)
