"""The sizes that hosts measure: of volumes, and of each project's /storage."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from workspaces.changes.bulk import set_each
from workspaces.models import Project, Volume
from workspaces.protocol import ProjectReading


def note_volumes(sizes: Mapping[UUID, int]) -> None:
    """Store volumes' sizes. One that somebody is changing is left for the next report."""
    if sizes:
        free = Volume.objects.filter(pk__in=sizes).select_for_update(no_key=True, skip_locked=True)
        with transaction.atomic():
            set_each(Volume.objects.filter(pk__in=free.values("pk")), "disk_bytes", sizes)


def is_new_reading(known: Mapping[str, Any], pool: str, reading: ProjectReading) -> bool:
    """Say whether this is the latest reading of a project's /storage in a pool, and differs."""
    if not (last := known.get(pool)):
        return True
    # One from the future was stamped by a clock that has been set right since.
    is_later = reading.at > last["at"] or last["at"] > timezone.now().timestamp()
    return is_later and (reading.disk_bytes, reading.has_files) != (last["disk_bytes"], last["has_files"])


@transaction.atomic
def note_project(project_id: UUID, pool: str, reading: ProjectReading) -> None:
    """Store a reading of a project's /storage, and with it which pool has those files."""
    project = Project.objects.filter(pk=project_id)
    readings, home_pool = project.select_for_update(no_key=True).values_list("readings", "storage_pool").get()
    if not is_new_reading(readings, pool, reading):
        return
    readings[pool] = reading.model_dump()
    with_files = [name for name, each in readings.items() if each["has_files"]]
    project.update(
        readings=readings,
        disk_bytes=sum(each["disk_bytes"] for each in readings.values()),
        storage_pool=home_pool if home_pool in with_files else min(with_files, default=""),
    )
