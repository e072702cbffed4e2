"""A sweep's snapshot, from which each worker gets its files when its turn in the queue is near."""

from workspaces.access import consents
from workspaces.errors import Conflict
from workspaces.jobs.models import UNFINISHED
from workspaces.models import Job, StorageTask, Volume, Worker
from workspaces.protocol import Folder
from workspaces.storage import copies, storage_tasks

# A run that has ended keeps its files and its outputs. The rest is still in the snapshot.
_ONLY_FOR_RUNNING: list[Folder] = ["state", "home", "datasets"]


def take(source: Volume, job: Job) -> Volume:
    """Copy a workspace, or a sweep's snapshot, for a job. The caller holds the locks of `copies.copy`."""
    volume = Volume(kind=Volume.Kind.JOB, owner=job.owner, project=job.project, name=job.name)
    return _copy(source, volume)


def give_to(worker: Worker) -> None:
    """Copy its job's snapshot to a worker, once. It refuses while that must wait."""
    snapshot = worker.job.snapshot
    if snapshot is None or worker.volume.copied:
        return
    if snapshot.awaits_its_copy():
        raise Conflict("workspace_copying", "The sweep's snapshot is being taken.", "")
    if snapshot.repository and not snapshot.storage_pool:
        _pin_commit(snapshot, worker)
    _copy(snapshot, worker.volume)


def trim(worker: Worker) -> None:
    """Free the room that an ended run's copy of the packages takes."""
    if worker.job.is_sweep and worker.volume.copied and not worker.volume.deleted_at:
        storage_tasks.add(StorageTask.Kind.TRIM, worker.volume, folders=_ONLY_FOR_RUNNING)


def files_of(worker: Worker) -> Volume:
    """Find the volume that has the files and the packages that a worker ran with."""
    snapshot = worker.job.snapshot
    return snapshot if snapshot and snapshot.storage_pool else worker.volume


def _copy(source: Volume, new: Volume) -> Volume:
    copies.copy(source, new)
    if not consents.is_given(source, new.owner_id):
        consents.withhold([new.id], new.owner)
    return new


def _pin_commit(snapshot: Volume, worker: Worker) -> None:
    """Have all runs clone one commit, where the workspace had no files yet. The first run finds it."""
    if snapshot.commit and snapshot.ref == snapshot.commit:
        return
    others = worker.job.workers.exclude(pk=worker.pk)
    if first := others.filter(volume__filled=True).first():
        if first.volume.commit:
            snapshot.commit, snapshot.ref, snapshot.link = first.volume.commit, first.volume.commit, ""
            snapshot.save(update_fields=["commit", "ref", "link"])
    elif others.filter(status__in=UNFINISHED, session__isnull=False).exists():
        raise Conflict("workspace_starting", "The first run is cloning the repository.", "")
