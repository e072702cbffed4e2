"""Changes from many threads at once. `test_on_postgresql` runs these where rows have locks of their own."""

import logging
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from django.db import connection

from podbay.accounts import tokens
from tests.agent.control_plane import eventually
from tests.support.jobs import ipujob, submit
from tests.support.world import fresh
from workspaces import protocol
from workspaces.changes.locks import locked, placement_locked
from workspaces.errors import OverQuota, Refusal
from workspaces.fleet import hosts
from workspaces.fleet.sweep import sweep
from workspaces.jobs import actions as jobs
from workspaces.models import Allocation, IpuHold, Job, QueueEntry, Role, Session, Workspace
from workspaces.projects import actions as projects
from workspaces.projects.members import set_member
from workspaces.quotas.actions import set_quota
from workspaces.quotas.allowances import Limits
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions, logs
from workspaces.storage import copies, trash

CHANGES_EACH = 40


@pytest.fixture
def world(threaded_world):
    threaded_world.host("first")
    threaded_world.host("second", ipus=4)
    return threaded_world


@pytest.fixture
def team(world):
    """A project, and its five members. The first owns it."""
    people = [world.user(f"member{n}") for n in range(5)]
    project = projects.create("Team", actor=people[0])
    for member in people[1:]:
        set_member(project, member.username, Role.EDITOR, actor=people[0])
    return project, people


def at_once(*functions):
    """Call each in a thread of its own, and give their results."""
    together = threading.Barrier(len(functions))

    def call(function):
        together.wait()
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(call, functions))


@pytest.mark.parametrize("whose", ["user", "project"])
def test_simultaneous_starts_pass_no_quota(world, team, whose):
    project, members = team
    if whose == "user":  # in projects of their own, so that only the user's lock keeps them apart
        set_quota(members[0], Limits(ipus=8), actor=None)
        starts = [(members[0], projects.create(f"Own {n}", actor=members[0])) for n in range(5)]
    else:
        set_quota(project, Limits(ipus=8), actor=None)
        starts = [(member, project) for member in members]

    def start(user, project):
        with suppress(OverQuota):
            return world.workspace(user, project=str(project.id), machine_type="IPUx4")

    started = at_once(*(partial(start, *each) for each in starts))
    assert len(list(filter(None, started))) == 2


def test_people_hosts_and_the_sweep_never_deadlock_or_lose_a_session(world, team, caplog):
    project, members = team
    people_at_work = set(members)

    def work(user):
        chance = random.Random(user.username)
        try:
            for _ in range(CHANGES_EACH):
                with suppress(Refusal):
                    make_some_change(world, chance, user, project)
        finally:
            people_at_work.discard(user)

    def meanwhile(*steps):
        while people_at_work:
            for step in steps:
                step()

    def toggle_cordon():
        for verb in (hosts.cordon, hosts.uncordon):
            verb(fresh(world.hosts[1].row), actor=None)

    at_once(
        *(partial(work, member) for member in members),
        *(partial(meanwhile, host.sync, host.obey) for host in world.hosts),
        partial(meanwhile, sweep, toggle_cordon),
    )
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR] == []
    assert Session.objects.filter(ready_at__isnull=False).exists()
    assert set(QueueEntry.objects.values_list("pk", flat=True)) == ids(Session.objects.waiting())
    assert set(Allocation.objects.values_list("pk", flat=True)) == ids(Session.objects.placed())
    assert IpuHold.objects.count() == sum(each.ipu_count for each in Session.objects.placed())
    assert not Session.objects.active().filter(volume__deleted_at__isnull=False).exists()


def ids(rows):
    return {row.pk for row in rows}


def make_some_change(world, chance, user, project):
    workspaces = list(Workspace.objects.filter(project=project, purged_at=None))
    match chance.randrange(8) if workspaces else 0:
        case 0:
            machine_type = chance.choice(["IPUx1", "IPUx4", "IPUx16"])
            world.workspace(user, project=chance.choice(["", "Team", "Team"]), machine_type=machine_type)
        case 1:
            submit(ipujob(name=f"job-{chance.randrange(10**6)}"), actor=user, project="Team")
        case 2:
            for job in Job.objects.kept()[:1]:
                jobs.delete(job, actor=user)
        case 3:
            for session in Session.objects.visible_to(user).filter(state="running")[:1]:
                extensions.extend(session, 60, actor=user)
        case 4:
            verb = chance.choice([trash.delete, trash.restore, copies.fork])
            verb(chance.choice(workspaces), actor=user)
        case _:
            verb = chance.choice([sessions.start, sessions.stop, sessions.open_files, sessions.switch])
            verb(chance.choice(workspaces), actor=user)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one lock for all who write")
def test_a_held_project_and_the_placement_hold_up_no_log_size_or_other_project(world):
    session, neighbour = world.session(), world.user("neighbour")
    world.settle()
    host = next(each for each in world.hosts if session.id in each.seen)
    usage = protocol.Usage(disk_bytes=123, memory_bytes=456)
    host.see(session.id, log=protocol.LogChunk(offset=0, text="a line"), usage=usage)

    def meanwhile():
        with connection.cursor() as cursor:
            cursor.execute("SET lock_timeout = '1ms'")  # any wait for a lock is an error
            host.sync()
            tokens.issue(neighbour, "laptop")
            world.workspace(neighbour, start=False)
            cursor.execute("RESET lock_timeout")

    with locked(users=[session.user_id], projects=[session.volume.project_id]), placement_locked():
        at_once(meanwhile)
    session = fresh(session)
    assert (session.log_text(), session.volume.disk_bytes, session.samples.count()) == ("a line", 123, 1)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one lock for all who write")
def test_the_log_of_a_session_that_is_being_changed_waits_and_holds_up_no_other(world):
    held, other = (world.session(machine_type="IPUx1") for _ in range(2))
    world.settle()
    chunks = {each.id: protocol.LogChunk(offset=0, text="a line") for each in (held, other)}
    is_held = threading.Event()

    def hold():
        with locked(projects=[held.volume.project_id]):
            Session.objects.filter(pk=held.pk).update(shared=True)
            is_held.set()
            eventually(lambda: fresh(other).log_length, "the other log")

    at_once(hold, lambda: is_held.wait() and logs.append(chunks))
    assert fresh(held).log_text() == fresh(other).log_text() == "a line"
