"""A course with people in every role, and files that a host sends."""

from datetime import timedelta
from types import SimpleNamespace

from django.utils import timezone

from podbay.streams import archives
from workspaces.agent.volumes.reading import send_path
from workspaces.models import Download, Role, StorageTask
from workspaces.projects import actions as projects
from workspaces.projects import members
from workspaces.reservations import actions as reservations

ROLES = {"assistant": Role.EDITOR, "auditor": Role.VIEWER, "ada": Role.PARTICIPANT, "ben": Role.PARTICIPANT}


def course(world):
    """Give the project "Course", and its people by name. "teacher" owns it."""
    people = {name: world.user(name) for name in ("teacher", *ROLES)}
    project = projects.create("Course", actor=people["teacher"])
    for name, role in ROLES.items():
        members.set_member(project, name, role, actor=people["teacher"])
    return SimpleNamespace(project=project, **people)


def period(*, begins_in=60, minutes=120):
    start = timezone.now() + timedelta(minutes=begins_in)
    return {"starts_at": start, "ends_at": start + timedelta(minutes=minutes)}


def reserve(world, project, ipus, *, actor=None, **when):
    return reservations.create(project, ipus=ipus, actor=actor or world.admin(), **period(**when))


def serve_files(monkeypatch, folder):
    """Have the agent's own reader answer each read at once, from one folder for all workspaces."""

    def has_arrived(download):
        def upload(blocks):
            download.archive.parent.mkdir(parents=True, exist_ok=True)
            download.archive.write_bytes(b"".join(blocks))

        StorageTask.objects.filter(pk=download.id).delete()
        if download.path is None:
            upload([b"an archive"])
        else:
            download.found = send_path(folder, download.path, download.max_bytes, upload)
        Download.objects.filter(pk=download.pk).update(ended_at=timezone.now())
        return True

    monkeypatch.setattr(archives, "has_arrived", has_arrived)
