"""Prometheus metrics. Each scrape reads the database, so every web server gives the same answer."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from django.db.models import Count, Min, Sum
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
from workspaces.models import Installation, Session, Volume, Workspace
from workspaces.protocol import EndReason
from workspaces.sessions.models import LIVE
from workspaces.usage import totals


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    """Answer a scrape that has the metrics' own token, or an administrator's."""
    own_token = config().metrics_token
    has_own_token = own_token and constant_time_compare(token_of(request), own_token)
    try:
        if not has_own_token and not AdminToken()(request):
            raise problems.Unauthenticated
    except Refusal as refusal:
        return problems.response(refusal)
    return HttpResponse(generate_latest(_Database()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Database(Collector):
    def collect(self) -> Iterator[Metric]:
        now = timezone.now()
        yield from _hosts(now)
        yield from _sessions(now)
        yield from _history(totals.counters())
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
    oldest = Session.objects.waiting().aggregate(since=Min("created_at"))["since"] or now
    waited = (now - oldest).total_seconds()
    yield live
    yield GaugeMetricFamily("podbay_queue_longest_wait_seconds", "The longest wait in the queue.", waited)


def _history(counters: totals.Counters) -> Iterator[Metric]:
    ended = CounterMetricFamily("podbay_sessions_ended", "Sessions that have ended.", labels=["reason"])
    for reason in EndReason:
        ended.add_metric([reason], counters["ended", reason])
    events = CounterMetricFamily("podbay_events", "Entries in the audit log.", labels=["kind"])
    for (name, kind), count in sorted(counters.items()):
        if name == "events":
            events.add_metric([kind], count)
    yield from (ended, events)
    yield CounterMetricFamily(
        "podbay_ipu_seconds", "IPU time charged to sessions.", counters["ipu_seconds", ""]
    )
    buckets = [
        (str(float(limit)), counters["starts_within", str(limit)]) for limit in totals.START_SECONDS_BUCKETS
    ]
    yield HistogramMetricFamily(
        "podbay_session_start_seconds",
        "From being given a host to being ready.",
        buckets=[*buckets, ("+Inf", counters["starts", ""])],
        sum_value=counters["start_seconds", ""],
    )


def _inventory() -> Iterator[Metric]:
    users = GaugeMetricFamily("podbay_users", "Accounts.", labels=["status"])
    for status in listings.USER_STATUSES:
        users.add_metric([status], listings.users(status=status).count())
    disk = GaugeMetricFamily("podbay_workspace_bytes", "Disk that workspaces take.", labels=["storage_pool"])
    stored = Volume.objects.stored().exclude(storage_pool="").order_by()
    for pool, total in stored.values_list("storage_pool").annotate(Sum("disk_bytes")):
        disk.add_metric([pool], total)
    yield from (users, disk)
    yield GaugeMetricFamily("podbay_workspaces", "Workspaces.", Workspace.objects.kept().count())
    if swept_at := Installation.current().swept_at:
        yield GaugeMetricFamily(
            "podbay_sweep_timestamp_seconds", "A worker's last sweep.", swept_at.timestamp()
        )
