"""People and hosts for tests of the control plane. The hosts speak the real protocol and start nothing."""

import datetime as dt
import json
import secrets

from django.test import Client
from django.utils import timezone

from podbay.accounts import people, tokens
from podbay.accounts.models import User
from workspaces import protocol
from workspaces.fleet import hosts
from workspaces.fleet.orders import orders_for
from workspaces.fleet.reports import take_report
from workspaces.fleet.sweep import SWEEP_SECONDS, sweep
from workspaces.models import Host, Installation, Session, Workspace
from workspaces.projects import workspaces
from workspaces.protocol import EndReason, Phase
from workspaces.recipes.repository import Reach

GIB = 2**30


class _PassesForDatetime(type):
    def __instancecheck__(cls, value):  # templates ask
        return isinstance(value, dt.datetime)


class Clock:
    """Stands still until a test moves it."""

    def __init__(self):
        self.now = dt.datetime.now(dt.UTC)
        self.datetime = _PassesForDatetime("datetime", (), {"now": lambda tz=None: self.now})

    def advance(self, **span):
        self.now += dt.timedelta(**span)


class PaperHost:
    def __init__(self, name, **facts):
        self.row, self.token = hosts.add(name, actor=None)
        usual = {
            "ipus": 16,
            "cores": 96,
            "memory_bytes": 288 * GIB,
            "storage_pool": name,
            "isolation": "docker",
        }
        self.facts = usual | facts
        self.seen = {}
        self.answers = {"checks": [], "storage_tasks": []}
        self.silent = False
        self.orders = None
        self.sync()

    def report(self):
        facts, sessions = protocol.HostFacts(**self.facts), list(self.seen.values())
        return protocol.Report(sent_at=timezone.now(), facts=facts, sessions=sessions, **self.answers)

    def sync(self):
        """One exchange, and nothing done about it."""
        self.row = Host.objects.get(pk=self.row.pk)
        take_report(self.row, report := self.report())
        self.orders = orders_for(self.row, report)
        named = {order.id for order in self.orders.sessions}
        self.seen = {id: seen for id, seen in self.seen.items() if id in named}
        self.answers = {"checks": [], "storage_tasks": []}
        return self.orders

    def see(self, session_id, **fields):
        before = self.seen[session_id].model_dump() if session_id in self.seen else {"phase": Phase.PREPARING}
        self.seen[session_id] = protocol.SessionReport(**{**before, "id": session_id, **fields})

    def obey(self):
        """Carry out the last orders, as a healthy agent would."""
        now = timezone.now()
        for order in self.orders.sessions:
            seen, limit = self.seen.get(order.id), dt.timedelta(seconds=order.time_limit_seconds)
            if seen and seen.phase is Phase.GONE:
                continue
            if order.wanted == "stop":
                self.see(order.id, phase=Phase.GONE)
            elif seen and seen.deadline and seen.deadline <= now:
                self.see(order.id, phase=Phase.GONE, end_reason=EndReason.TIME_LIMIT)
            elif seen and seen.ready_at:
                self.see(order.id, deadline=seen.ready_at + limit)
            else:
                endpoint = {
                    "sandbox": secrets.token_hex(16),
                    "address": "127.0.0.1",
                    "port": 9,
                    "token": "t" * 32,
                }
                self.see(
                    order.id,
                    phase=Phase.READY,
                    filled=True,
                    endpoint=endpoint,
                    ready_at=now,
                    deadline=now + limit,
                )

    def settle(self):
        """Sync and obey until there is nothing left to do."""
        while not self.silent:
            self.sync()
            before = dict(self.seen)
            self.obey()
            if self.seen == before:
                break


class Api:
    """The API as one person's script sees it."""

    def __init__(self, token):
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def __call__(self, method, path, body=None, *, expect=None, headers=None):
        data = "" if body is None else json.dumps(body)
        response = self.client.generic(method, f"/api/v1{path}", data, "application/json", headers=headers)
        assert response.status_code == expect if expect else response.status_code < 300, response.content
        return (
            response.json() if "json" in response.get("Content-Type", "") and response.content else response
        )


class World:
    def __init__(self):
        self.hosts = []

    def host(self, name="pod16", **facts):
        self.hosts.append(PaperHost(name, **facts))
        return self.hosts[-1]

    def user(self, name="researcher", **fields):
        if not (user := User.objects.filter(username=name).first()):
            people.register(user := User(username=name, **fields))
        return user

    def admin(self):
        return self.user("admin", is_superuser=True)

    def api(self, user):
        return Api(user and tokens.issue(user, "test")[1])

    def console(self, user):
        client = Client()
        if user:
            client.force_login(user)
        return client

    def workspace(self, user=None, *, start=True, project="", **recipe):
        recipe = {"name": "Test", **recipe}
        return workspaces.create(
            recipe, actor=user or self.user(), reach=Reach(), project=project, start=start
        )

    def session(self, user=None, **recipe):
        return self.workspace(user, **recipe).sessions.with_details().get()

    def settle(self):
        for host in self.hosts * 2:
            host.settle()

    def end_workers(self, exit_code, reason=EndReason.EXITED, **fields):
        """Every job's command that is running ends."""
        for host in self.hosts:
            for id in Session.objects.filter(
                host=host.row, state="running", worker__isnull=False
            ).values_list("id", flat=True):
                message = f"It exited with status {exit_code}."
                host.see(
                    id, phase=Phase.GONE, end_reason=reason, exit_code=exit_code, message=message, **fields
                )
            host.sync()

    def finish_storage_tasks(self, problem=""):
        """Returns the orders that were carried out."""
        done = []
        for host in self.hosts:
            done += (orders := host.sync().storage_tasks)
            host.answers["storage_tasks"] = [
                protocol.StorageTaskReport(id=order.id, problem=problem) for order in orders
            ]
            host.sync()
        return done

    def pass_time(self, clock, **span):
        """As if hosts had been reporting, and the sweep running, all along."""
        clock.advance(**span)
        Host.objects.filter(pk__in=[host.row.pk for host in self.hosts if not host.silent]).update(
            seen_at=clock.now
        )
        last_sweep = clock.now - dt.timedelta(seconds=SWEEP_SECONDS)
        Installation.objects.update(swept_at=last_sweep, sweeping_since=clock.now - dt.timedelta(days=1))
        self.settle()
        sweep()
        self.settle()


def fresh(row):
    """Read a row again, with all that a test may later compare."""
    if isinstance(row, Workspace):
        return Workspace.objects.with_sessions().get(pk=row.pk)
    if isinstance(row, Session):
        return Session.objects.with_details().get(pk=row.pk)
    return type(row).objects.get(pk=row.pk)


def outcome(session):
    """A session's state and the reason for its end, as they are now."""
    session = fresh(session)
    return session.state, session.end_reason
