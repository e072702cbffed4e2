"""The calendar, and the reservations and maintenance on it."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, cast
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from podbay.console import fields, week
from podbay.console.pages import Request, live_page, page_of, posted, question, reader_zone, signed_in
from workspaces.models import Maintenance, Project, Reservation
from workspaces.policy import policy
from workspaces.reservations import actions as reservations
from workspaces.reservations import maintenance
from workspaces.reservations.periods import LONGEST, DoesNotFit, check_start
from workspaces.wording import counted, duration

WEEK = timedelta(days=7)


class PeriodForm(forms.Form):
    starts_at = forms.DateTimeField(
        label="Start", widget=forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")
    )
    length = fields.Duration(initial=7200, help_text="Such as 2 h, or 90 min.")


class ReservationForm(PeriodForm):
    field_order = ("project", "ipus")

    project = forms.ChoiceField()
    ipus = forms.IntegerField(
        label="IPUs", help_text="For a class, those of one session times the participants."
    )


@signed_in
@require_safe
def calendar(request: Request) -> HttpResponse:
    """Show a week of reservations and maintenance, and list those ahead."""
    user, zone, now = request.user, reader_zone(request), timezone.now()
    first = today = now.astimezone(zone).date()
    with suppress(ValueError):
        first = min(max(date.fromisoformat(request.GET.get("from", "")), date(2000, 1, 1)), date(2999, 1, 1))
    context = {
        "days": week.lay_out(
            first, _entries(request, week.midnight(first, zone), week.midnight(first + WEEK, zone)), zone
        ),
        "today": today,
        "earlier": first - WEEK,
        "later": first + WEEK,
        "zone": zone,
        "page": page_of(request, Reservation.objects.visible_to(user).not_over(now)),
        "owned": set(Project.objects.kept().owned_by(user).values_list("pk", flat=True)),
        "maintenance": maintenance.ahead(),
    }
    return live_page(request, "console/calendar.html", "console/parts/week.html", context)


@signed_in
def create(request: Request) -> HttpResponse:
    """Ask for a project, IPUs and a time, and reserve them or ask for them."""
    user = request.user
    projects = Project.objects.kept().owned_by(user)
    if user.is_admin:
        projects = (projects | Project.objects.kept().filter(personal_for=None)).distinct()
    form = ReservationForm(posted(request), initial={"project": request.GET.get("project")})
    ordered = sorted(projects, key=lambda each: bool(each.personal_for_id))
    cast(forms.ChoiceField, form.fields["project"]).choices = [(str(each.id), each.name) for each in ordered]

    def act(project: str, **given: Any) -> None:
        made = reservations.create(reservations.choose_project(user, project), actor=user, **given)
        granted = made.state == Reservation.State.GRANTED
        messages.success(
            request, "Reserved." if granted else "Asked. Nothing is kept until an administrator grants it."
        )

    intro = (
        "Only the project's sessions get these IPUs then. Those that it has not taken "
        f"{duration(policy.reservation_claim_seconds)} after the start go back."
    )
    button = "Reserve" if user.is_admin else "Ask an administrator"
    return ask_for_period(request, form, act, title="Reserve IPUs", intro=intro, button=button)


@signed_in
def cancel(request: Request, id: UUID) -> HttpResponse:
    """Ask first, and then cancel a reservation."""
    reservation, back = (
        get_object_or_404(Reservation.objects.visible_to(request.user), pk=id),
        reverse("calendar"),
    )
    reservations.require_right(request.user, reservation.project)

    def act() -> HttpResponse:
        reservations.cancel(reservation, actor=request.user)
        return redirect(back)

    title = f"Cancel {counted(reservation.ipus, 'IPU')} for {reservation.project}?"
    intro = "Others may be promised that time at once. Sessions that have the IPUs run on."
    return question(
        request,
        None,
        act,
        title=title,
        intro=intro,
        button="Cancel the reservation",
        danger=True,
        back=back,
        leave="Keep it",
    )


def ask_for_period(
    request: Request, form: PeriodForm, act: Callable[..., None], **context: Any
) -> HttpResponse:
    """Serve a form whose times are in the reader's zone. `act` gets `starts_at` and `ends_at`."""
    zone = reader_zone(request)
    form.initial["starts_at"] = timezone.now().astimezone(zone).replace(minute=0) + timedelta(hours=1)
    form.fields["starts_at"].help_text = f"In the time zone {zone}."

    def in_period(starts_at: datetime, length: int, **given: Any) -> HttpResponse:
        check_start(starts_at, timezone.now())
        ends_at = starts_at.astimezone(UTC) + timedelta(seconds=min(length, 2 * LONGEST.total_seconds()))
        try:
            act(starts_at=starts_at, ends_at=ends_at, **given)
        except DoesNotFit as refusal:
            raise DoesNotFit(refusal.earliest, zone) from None
        return redirect(f"{reverse('calendar')}?from={starts_at.astimezone(zone):%Y-%m-%d}")

    with timezone.override(zone):
        return question(request, form, in_period, back=reverse("calendar"), **context)


def _entries(request: Request, start: datetime, end: datetime) -> list[week.Entry]:
    """List what a period has. Of other people's reservations, only the granted show, and with no name."""
    during = {"starts_at__lt": end, "ends_at__gt": start}
    own = list(
        Reservation.objects.visible_to(request.user).filter(**during, state__in=["requested", "granted"])
    )
    others = Reservation.objects.granted().filter(**during).exclude(pk__in=[each.pk for each in own])
    titled: list[tuple[str, str, Reservation | Maintenance]] = [
        *((f"{each.project}: {counted(each.ipus, 'IPU')}, {each.state}", each.state, each) for each in own),
        *((f"Another project: {counted(each.ipus, 'IPU')}", "foreign", each) for each in others),
        *(
            (f"Maintenance: {counted(len(each.hosts), 'host')}", "closed", each)
            for each in Maintenance.objects.filter(**during)
        ),
    ]
    return [week.Entry(title, tone, each.starts_at, each.ends_at) for title, tone, each in titled]
