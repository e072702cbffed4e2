"""Prometheus metrics. Each scrape reads the database, so every web server gives the same answer."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, DurationField, ExpressionWrapper, F, Min, Q, Sum
from django.db.models.functions import Coalesce, Least
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from podbay.administration import listings
from podbay.api.auth import AdminToken, token_of
from podbay.settings.config import config
from podbay.web import problems
from workspaces.errors import Refusal
from workspaces.models import Event, Installation, Session, Workspace
from workspaces.protocol import EndReason
from workspaces.sessions.models import LIVE

START_SECONDS_BUCKETS = (1, 2, 5, 10, 30, 60, 300, 1800)


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    own_token = config().metrics_token
    try:
        if not (own_token and constant_time_compare(token_of(request), own_token)) and not AdminToken()(
            request
        ):
            raise problems.Unauthenticated
    except Refusal as refusal:
        return problems.response(refusal)
    return HttpResponse(generate_latest(_Database()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Database(Collector):
    def collect(self) -> Iterator[Metric]:
        now = timezone.now()
        yield from _hosts(now)
        yield from _sessions(now)
        yield _ipu_seconds()
        yield _start_seconds()
        yield from _inventory()


def _hosts(now: datetime) -> Iterator[Metric]:
    states = GaugeMetricFamily("podbay_host_state", "1 for the state a host is in.", labels=["host", "state"])
    ipus = GaugeMetricFamily("podbay_ipus", "IPUs by status.", labels=["host", "status", "simulated"])
    seen = GaugeMetricFamily("podbay_host_seen_timestamp_seconds", "A host's last report.", labels=["host"])
    for host in listings.hosts():
        states.add_metric([host.name, host.state_at(now)], 1)
        counts = Counter(ipu.status for ipu in listings.ipus_of(host))
        for status in ("free", "held", "faulty"):
            ipus.add_metric([host.name, status, str(host.simulated).lower()], counts[status])
        if host.seen_at:
            seen.add_metric([host.name], host.seen_at.timestamp())
    yield from (states, ipus, seen)


def _sessions(now: datetime) -> Iterator[Metric]:
    live = GaugeMetricFamily("podbay_sessions", "Live sessions.", labels=["state"])
    by_state = dict(Session.objects.live().order_by().values_list("state").annotate(Count("id")))
    for state in LIVE:
        live.add_metric([state], by_state.get(state, 0))
    ended = CounterMetricFamily("podbay_sessions_ended", "Sessions that have ended.", labels=["reason"])
    over = Session.objects.exclude(ended_at=None).order_by()
    by_reason = dict(over.values_list("end_reason").annotate(Count("id")))
    for reason in EndReason:
        ended.add_metric([reason], by_reason.get(reason, 0))
    oldest = Session.objects.waiting().aggregate(since=Min("created_at"))["since"] or now
    waited = (now - oldest).total_seconds()
    yield from (live, ended)
    yield GaugeMetricFamily("podbay_queue_longest_wait_seconds", "The longest wait in the queue.", waited)


def _ipu_seconds() -> Metric:
    """A counter must never fall, so a live session counts only what it is sure to be charged."""
    until = Coalesce("ended_at", Least("host__seen_at", "deadline"))
    span = ExpressionWrapper(until - F("ready_at"), DurationField())
    charged = Session.objects.alias(span=span).filter(span__gt=timedelta()).order_by()
    by_size = charged.values_list("ipu_count").annotate(total=Sum(span))
    seconds = sum(ipus * total.total_seconds() for ipus, total in by_size)
    return CounterMetricFamily("podbay_ipu_seconds", "IPU time charged to sessions.", seconds)


def _start_seconds() -> Metric:
    took = ExpressionWrapper(F("ready_at") - F("placed_at"), DurationField())
    started = Session.objects.filter(ready_at__isnull=False, placed_at__isnull=False).annotate(took=took)
    buckets = {
        str(float(limit)): Count("id", filter=Q(took__lte=timedelta(seconds=limit)))
        for limit in START_SECONDS_BUCKETS
    }
    found = started.aggregate(**buckets, all=Count("id"), total=Sum("took"))
    return HistogramMetricFamily(
        "podbay_session_start_seconds",
        "From being given a host to being ready.",
        buckets=[*((limit, found[limit]) for limit in buckets), ("+Inf", found["all"])],
        sum_value=(found["total"] or timedelta()).total_seconds(),
    )


def _inventory() -> Iterator[Metric]:
    users = GaugeMetricFamily("podbay_users", "Accounts.", labels=["status"])
    for status in listings.USER_STATUSES:
        users.add_metric([status], listings.users(status=status).count())
    disk = GaugeMetricFamily("podbay_workspace_bytes", "Disk that workspaces take.", labels=["storage_pool"])
    stored = Workspace.objects.stored().exclude(storage_pool="").order_by()
    for pool, total in stored.values_list("storage_pool").annotate(Sum("disk_bytes")):
        disk.add_metric([pool], total)
    events = CounterMetricFamily("podbay_events", "Entries in the audit log.", labels=["kind"])
    for kind, count in Event.objects.order_by("kind").values_list("kind").annotate(Count("id")):
        events.add_metric([kind], count)
    yield from (users, disk, events)
    yield GaugeMetricFamily("podbay_workspaces", "Workspaces.", Workspace.objects.kept().count())
    if swept_at := Installation.current().swept_at:
        yield GaugeMetricFamily(
            "podbay_sweep_timestamp_seconds", "A worker's last sweep.", swept_at.timestamp()
        )
