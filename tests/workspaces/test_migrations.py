"""What migrations make of release 0.1.0's rows, in cases that its stored data folder lacks."""

from datetime import timedelta
from importlib import import_module

from django.apps import apps
from django.utils import timezone

from tests.support.world import fresh
from workspaces.changes.audit import record
from workspaces.models import Chore, LogChunk, Role, Workspace
from workspaces.projects import actions as projects
from workspaces.storage import copies, storage_tasks, trash

homes_and_trash = import_module("workspaces.migrations.0008_fill_in_homes_and_trash")


def test_a_home_counts_as_shared_if_another_person_could_ever_enter_it(world):
    world.host()
    owner, other = world.user(), world.user("other")
    alone, watched, left = (projects.create(name, actor=owner) for name in ("Alone", "Watched", "Old name"))
    projects.set_member(watched, "other", Role.VIEWER, actor=owner)
    member = projects.set_member(left, "other", Role.EDITOR, actor=owner)
    projects.remove_member(member, actor=other)
    projects.rename(left, "Left", actor=owner)
    *_, shared = (
        world.workspace(name=each.name, project=each.name, start=False) for each in (alone, watched, left)
    )
    copies.fork(shared, actor=owner, name="Taken along", project="Alone", start=False)

    homes_and_trash.give_homes_to_owners(apps, None)
    assert dict(
        Workspace.objects.filter(common_home_owner=owner).values_list("name", "common_home_shared")
    ) == {
        "Alone": False,
        "Watched": False,
        "Left": True,
        "Taken along": True,
    }


def test_what_was_purged_leaves_the_trash_with_its_logs_and_the_rest_stays(world):
    world.host()
    waiting, due, purged = workspaces = [world.workspace(machine_type="IPUx1") for _ in range(3)]
    world.settle()
    for workspace in workspaces:
        LogChunk.objects.create(session=workspace.sessions.get(), end=5, text="Hello")
        trash.delete(workspace, actor=world.user())
    storage_tasks.add(Chore.Kind.PURGE, fresh(waiting), not_before=timezone.now() + timedelta(days=1))
    storage_tasks.add(Chore.Kind.PURGE, fresh(due))
    record("workspace.purged", workspace=purged)

    homes_and_trash.find_what_is_in_the_trash(apps, None)
    assert list(Workspace.objects.in_trash()) == [waiting]
    assert (Chore.objects.get().workspace, LogChunk.objects.get().session.workspace) == (due, waiting)
