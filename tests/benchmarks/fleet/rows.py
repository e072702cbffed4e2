"""Fills a new database with people, a full fleet, or a long history."""

import random
import secrets
from collections import defaultdict
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from podbay.accounts import people, tokens
from podbay.accounts.models import User
from workspaces.fleet import hosts
from workspaces.models import (
    Allocation,
    Endpoint,
    Event,
    Host,
    IpuHold,
    MachineType,
    QueueEntry,
    Session,
    Workspace,
)
from workspaces.usage import totals

GIB = 2**30
SESSIONS_A_DAY = 300


class Rows:
    """Makes rows directly, as thousands of real starts would take many minutes."""

    def __init__(self, users):
        self._chance, self._now = random.Random(1), timezone.now()
        self._types, self._unsaved = MachineType.objects.in_bulk(), defaultdict(list)
        self.users = [User(username=f"user{n}") for n in range(users)]
        with transaction.atomic():
            self._projects = {user.username: people.register(user) for user in self.users}
            self.tokens = {user.pk: tokens.issue(user, "benchmark")[1] for user in self.users}

    @transaction.atomic
    def add_host(self, name, *, ipus, running):
        """Add a host with some sessions of one IPU. Give its row and its token."""
        host, token = hosts.add(name, actor=None)
        facts = {"ipus": ipus, "cores": 6 * ipus, "memory_bytes": 18 * ipus * GIB, "storage_pool": name}
        Host.objects.filter(pk=host.pk).update(seen_at=self._now, **facts)
        for ipu in range(running):
            ready_at = self._now - timedelta(seconds=self._chance.randint(0, 600))
            session = self._session(self._workspace("IPUx1", name), host=host, state="running")
            session.placed_at = session.ready_at = ready_at
            session.deadline, session.sandbox = session.granted_until, secrets.token_hex(16)
            self._keep(
                Allocation(session=session, host=host, first_ipu=ipu, ordered=True),
                IpuHold(host=host, ipu=ipu, session=session),
                Endpoint(session=session, name=Endpoint.JUPYTER, address="127.0.0.1", port=9, token="t" * 32),
            )
        return host, token

    @transaction.atomic
    def add_queued(self, count, machine_types, pool):
        """Add waiting sessions. Half have files in this pool already."""
        for _ in range(count):
            workspace = self._workspace(self._chance.choice(machine_types), self._chance.choice(["", pool]))
            self._keep(QueueEntry(session=self._session(workspace), source_checked=True))

    def add_history(self, days, host):
        """Add ended sessions at a steady rate, each with five entries in the audit log."""
        workspaces = [self._workspace("IPUx1", host.name) for _ in range(3 * len(self.users))]
        for n in range(days * SESSIONS_A_DAY):
            session = self._session(self._chance.choice(workspaces), host=host, state="stopped")
            session.ended_at, session.end_reason = self._now - timedelta(days=n / SESSIONS_A_DAY), "user"
            session.created_at = session.placed_at = session.ended_at - session.time_limit
            session.ready_at = session.placed_at + timedelta(seconds=2)
            for state in ("queued", "placed", "starting", "running", "stopped"):
                self._keep(
                    Event(kind=f"session.{state}", at=session.ended_at, session=session, actor=session.user)
                )

    def save(self):
        """Write what has been added, as the sweep would have left it."""
        with transaction.atomic():
            for model, rows in self._unsaved.items():
                model.objects.bulk_create(rows, batch_size=500)
        self._unsaved.clear()
        self._analyze()
        while totals.roll_up():
            pass
        self._analyze()

    def _analyze(self):
        if connection.vendor == "postgresql":  # which would soon do so by itself
            with connection.cursor() as cursor:
                cursor.execute("VACUUM ANALYZE")

    def _workspace(self, machine_type, pool):
        user = self._chance.choice(self.users)
        return Workspace.objects.create(
            project=self._projects[user.username],
            owner=user,
            name="seeded",
            image_id="pytorch",
            machine_type=self._types[machine_type],
            time_limit_seconds=600 * self._chance.randint(3, 36),
            storage_pool=pool,
            filled=bool(pool),
        )

    def _session(self, workspace, **fields):
        machine = workspace.machine_type
        session = Session(
            volume=workspace,
            user=workspace.owner,
            machine_type=machine.name,
            ipu_count=machine.ipus,
            cores=machine.cores,
            memory_bytes=machine.memory_bytes,
            asked_seconds=workspace.time_limit_seconds,
            time_limit_seconds=workspace.time_limit_seconds,
            **fields,
        )
        self._keep(session)
        return session

    def _keep(self, *rows):
        for row in rows:
            self._unsaved[type(row)].append(row)
