"""Usage, metrics, the log of events, and what lists cost."""

import csv
import datetime as dt
import json
import logging

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from podbay.services.logs import JsonFormatter, logging_config
from tests.support.world import Api
from workspaces.fleet import hosts
from workspaces.models import Move
from workspaces.sessions import actions as sessions


@pytest.fixture
def used(world, clock):
    """Four IPUs from 22:00 to 01:00, and one IPU since 22:00; it is now 03:00 on 2 March."""
    clock.now = dt.datetime(2031, 3, 1, 21, 59, 57, tzinfo=dt.UTC)
    world.host()
    ended = world.workspace()
    world.session(world.user("-2+3"), machine_type="IPUx1")
    world.session(world.user("student"), machine_type="CPU")
    world.pass_time(clock, seconds=3)
    world.pass_time(clock, hours=3)
    sessions.stop(ended, actor=world.user())
    world.settle()
    world.pass_time(clock, hours=2)


def test_usage_is_split_at_midnight_and_counts_what_still_runs(used, admin):
    def rows(query):
        return [
            (each["day"], each["user"], each["ipu_hours"])
            for each in admin("GET", f"/usage?{query}")["items"]
        ]

    assert rows("") == [(None, "researcher", 12), (None, "-2+3", 5)]
    assert rows("by=day&since=2031-02-28&until=2031-03-03") == [
        ("2031-02-28", None, 0),
        ("2031-03-01", None, 10),
        ("2031-03-02", None, 7),
        ("2031-03-03", None, 0),
    ]
    assert rows("by=day_and_user&user=researcher&since=2031-03-02") == [("2031-03-02", "researcher", 4)]
    assert rows("since=2031-04-01&until=2031-04-02") == []


def test_the_csv_holds_no_formula(used, admin, console):
    text = admin("GET", "/usage.csv?by=day_and_user&since=2031-03-02").text
    assert list(csv.reader(text.splitlines())) == [
        ["day", "user", "ipu_hours", "simulated"],
        ["2031-03-02", "researcher", "4.0000", "true"],
        ["2031-03-02", "'-2+3", "3.0000", "true"],
    ]
    assert console.get("/admin/usage/?since=2031-03-02&csv=1").text == text


def test_the_chart_is_to_scale(used, console, clock, monkeypatch):
    monkeypatch.setattr("django.utils.timezone.datetime", dt.datetime)  # templates need the real class
    monkeypatch.setattr("django.utils.timezone.now", lambda: clock.now)
    page = console.get("/admin/usage/?since=2031-02-28")
    assert "17 IPU-hours" in page.text
    assert [bar.height for bar in page.context["chart"].bars] == [0, 100, 70]
    assert page.context["chart"].grid == [(100, "0"), (50, "5"), (0, "10")]


@pytest.mark.parametrize(
    "query", ["since=2031-01-02&until=2031-01-01", "since=2001-01-01", "until=0001-01-01", "since=soon"]
)
def test_a_bad_period_is_refused(admin, console, query):
    assert admin("GET", f"/usage?{query}", expect=422)["field"] in ("since", "until")
    page = console.get(f"/admin/usage/?{query}")
    assert (page.status_code, 'class="problem"' in page.text) == (422, True)


def test_metrics_tell_what_the_database_holds(used, world, clock):
    world.session(machine_type="IPUx16")
    world.pass_time(clock, seconds=10)
    text = world.api(world.admin()).client.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("podbay_host_state", "pod16", "ready"): 1,
        ("podbay_ipus", "pod16", "true", "free"): 15,
        ("podbay_ipus", "pod16", "true", "held"): 1,
        ("podbay_sessions", "running"): 2,
        ("podbay_sessions", "queued"): 1,
        ("podbay_sessions_ended_total", "user"): 1,
        ("podbay_queue_longest_wait_seconds",): 10,
        ("podbay_ipu_seconds_total",): 17 * 3600 + 10,
        ("podbay_session_start_seconds_bucket", "2.0"): 0,
        ("podbay_session_start_seconds_bucket", "5.0"): 3,
        ("podbay_session_start_seconds_sum",): 9,
        ("podbay_users", "active"): 4,
        ("podbay_workspaces",): 4,
        ("podbay_events_total", "session.queued"): 4,
        ("podbay_sweep_timestamp_seconds",): clock.now.timestamp(),
    }
    assert {name: samples.get(name) for name in expected} == expected


def test_the_metrics_token_opens_the_metrics_alone(world, configure):
    assert Api("").client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 401
    configure(metrics_token="m" * 20)
    callers = [Api("m" * 20), Api("m" * 19), Api("é"), Api(""), world.api(world.user())]
    assert [each.client.get("/metrics").status_code for each in callers] == [200, 401, 401, 401, 403]
    callers[0]("GET", "/admin/hosts", expect=401)


def test_events_are_logged_with_their_fields_once_committed(
    world, caplog, django_capture_on_commit_callbacks
):
    admin, host = world.admin(), world.host()
    caplog.set_level(logging_config("json")["loggers"]["workspaces.audit"]["level"], "workspaces.audit")
    with django_capture_on_commit_callbacks(execute=True):
        with transaction.atomic():
            hosts.add("undone", actor=admin)
            transaction.set_rollback(True)
        hosts.cordon(host.row, actor=admin)
        assert not caplog.records
    [line] = [
        json.loads(JsonFormatter().format(each)) for each in caplog.records if each.levelno == logging.INFO
    ]
    assert (line["message"], line["actor"], line["host"]) == ("host.cordoned", "admin", "pod16")


def test_every_list_is_paged_and_takes_a_fixed_number_of_queries(world, console):
    api = world.api(world.admin()).client
    names = ["hosts", "sessions", "users", "projects", "usage", "events"]
    lists = [f"/api/v1/admin/{name}" for name in (*names, "workspaces", "moves", "machine-types", "images")]
    pages = [f"/admin/{name}/" for name in (*names, "storage", "catalog")]

    def grow(numbers):
        for n in numbers:
            world.host(f"pod{n}", ipus=4)
            workspace = world.workspace(world.user(f"user{n}"))
            Move.objects.create(volume=workspace, from_pool="a", to_pool="b")
        world.settle()

    def queries():
        counts = {}
        for path in [*lists, *pages, "/metrics", "/api/v1/admin/usage.csv"]:
            with CaptureQueriesContext(connection) as captured:
                assert (console if path in pages else api).get(path).status_code == 200
            counts[path] = len(captured)
        return counts

    grow(range(1))
    queries()  # the token's first use is noted
    few = queries()
    grow(range(1, 6))
    assert queries() == few
    for path in lists:
        first, second = (api.get(f"{path}?limit=1&offset={n}").json() for n in (0, 1))
        assert len(first["items"]) == len(second["items"]) == 1 < first["count"], path
        assert first["items"] != second["items"], path
    assert len(console.get("/admin/events/").context["page"]) == 25
