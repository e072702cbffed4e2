"""A job's workers: putting each in the queue, and deciding what follows when its session has ended."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from workspaces.access import consents, permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.failures import failure_logged
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, NotFound, OverQuota
from workspaces.jobs import snapshots
from workspaces.jobs.models import UNFINISHED
from workspaces.models import Job, Session, Status, StorageTask, Volume, Worker
from workspaces.policy import policy
from workspaces.protocol import WORKING_FOLDERS, EndReason
from workspaces.recipes.jobs.plan import KILLED
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.joining import SessionRequest, join_queue
from workspaces.sessions.kinds import Kind
from workspaces.sessions.queue import advance_queue
from workspaces.storage import storage_tasks, trash
from workspaces.wording import counted, duration

# The rest of one person's workers wait outside the queue, which stays short and cheap to plan.
QUEUED_PER_PERSON = 16
LONGEST_BACKOFF_SECONDS = 300

_FINAL = {EndReason.ADMIN, EndReason.TIME_LIMIT, EndReason.DISK_QUOTA, EndReason.DISK_FULL}
_LIKE_A_KILL = {EndReason.USER, EndReason.HOST_LOST, EndReason.OUT_OF_MEMORY, EndReason.EXITED}


def advance() -> bool:
    """Advance everybody's workers. Say whether any joined the queue, which the caller then advances."""
    if not Worker.objects.filter(status__in=UNFINISHED).exists():  # spares an idle sweep the joins
        return False
    groups = (_ended() | _due()).order_by().values_list("job__owner", "job__project").distinct()
    joined = False
    for owner_id, project_id in groups:
        with failure_logged(f"Advancing the workers of project {project_id}"):
            joined |= advance_those_of(owner_id, project_id)
    return joined


def advance_those_of(owner_id: int, project_id: UUID) -> bool:
    """Restart or finish a person's ended workers in a project, and queue those that are due.

    Say whether any joined the queue, which the caller then advances.
    """
    theirs = Q(job__owner=owner_id, job__project=project_id)
    with locked(users=[owner_id], projects=[project_id]):
        for worker in _ended().filter(theirs):
            with failure_logged(f"Ending worker {worker.pk}"), transaction.atomic():
                _take_end(worker)
        return _enqueue(_due().filter(theirs), owner_id)


def note_running(session: Session) -> None:
    Worker.objects.filter(session=session).update(status=Status.RUNNING)


def note_outputs(session: Session, names: list[str]) -> None:
    """Keep the names in /outputs. A run that reports none leaves those of the run before."""
    if names:
        Worker.objects.filter(sessions=session).update(outputs=names)


def delete(worker: Worker, *, actor: User) -> None:
    """Delete a worker. One that runs is killed, and its job's restart policy decides what follows."""
    job = worker.job
    with locked(users=[job.owner_id], projects=[job.project_id]):
        current = Worker.objects.filter(pk=worker.pk, removed_at=None).first()
        if current is None:
            raise NotFound("worker")
        permissions.require_own(actor, job)
        message = "The worker was deleted."
        if current.session:
            begin_stop(current.session, EndReason.USER, message, actor=actor)
            _update(current, deleting=True)
        else:
            give_up(current, message, actor=actor)
            _remove(current)
        record("job.worker_deleted", actor=actor, name=current.name, job_id=job.id)
        advance_those_of(job.owner_id, job.project_id)
    advance_queue()


def give_up(worker: Worker, message: str, *, actor: User | None) -> None:
    """Stop a worker for good. The caller holds its project's lock."""
    if worker.session:
        begin_stop(worker.session, EndReason.USER, message, actor=actor)
    if worker.status in UNFINISHED:
        _finish(worker, Status.FAILED, message)


def fail_without_files(volume: Volume, problem: str) -> None:
    """End the workers whose files could not be copied, or they would run what the repository has instead."""
    for worker in Worker.objects.filter(Q(volume=volume) | Q(job__snapshot=volume), status__in=UNFINISHED):
        _finish(worker, Status.FAILED, problem)


def leave_pool(pool: str) -> None:
    """Move or fail the workers that wait to start in a pool whose last host was removed."""
    message = "The last host that had its files was removed."
    in_pool = Q(volume__storage_pool=pool) | Q(job__snapshot__storage_pool=pool)
    for worker in Worker.objects.filter(in_pool, status=Status.PENDING):
        if worker.session:
            begin_stop(worker.session, EndReason.HOST_LOST, message)
        elif worker.job.plan.command.fresh:
            _replace_volume(worker)
        else:
            _finish(worker, Status.FAILED, message)


def empty_volume(job: Job, number: int) -> Volume:
    """Make a volume with no files for one of a job's workers. A job from kubectl keeps to its cluster."""
    origin = job.plan.origin
    volume = Volume.objects.create(
        kind=Volume.Kind.JOB,
        project=job.project,
        owner=job.owner,
        of_participant=job.of_participant,
        name=job.plan.name_of(job.name, number),
        image_id=job.plan.image,
        storage_pool=origin.storage_pool if origin else "",
    )
    if origin:  # its author may be anybody who may use the namespace
        consents.withhold([volume.id], job.owner)
    return volume


def add(job: Job, number: int) -> None:
    """Give a job a worker. One that has run before begins afresh."""
    if earlier := Worker.objects.filter(job=job, number=number).first():
        _replace_volume(earlier)
        fresh = Worker()
        fields = (
            "status",
            "message",
            "restarts",
            "exit_code",
            "seconds_used",
            "deleting",
            "ended_at",
            "removed_at",
            "metrics",
            "bad_metric_lines",
        )
        earlier.curves.all().delete()
        _update(earlier, **{name: getattr(fresh, name) for name in fields})
    else:
        Worker.objects.create(job=job, number=number, volume=empty_volume(job, number))


def scale_away(worker: Worker) -> None:
    """End and remove a worker that its job no longer wants. The caller holds its project's lock."""
    give_up(worker, "The job was scaled down.", actor=None)
    _remove(worker)


def _ended() -> QuerySet[Worker]:
    return Worker.objects.filter(status__in=UNFINISHED, session__ended_at__isnull=False)


def _due() -> QuerySet[Worker]:
    return Worker.objects.filter(status=Status.PENDING, session=None, not_before__lte=timezone.now())


def _enqueue(due: QuerySet[Worker], owner_id: int) -> bool:
    """Queue one person's workers, oldest first. One that must wait for quota is not passed."""
    room = QUEUED_PER_PERSON - Session.objects.waiting().filter(user=owner_id, kind=Kind.JOB).count()
    oldest_first = due.select_related("job__owner", "job__snapshot", "volume__project").order_by(
        "job__created_at", "number"
    )
    joined = False
    without_files: set[UUID] = set()
    while room > 0 and (worker := oldest_first.exclude(job__in=without_files).first()):
        job, plan = worker.job, worker.job.plan
        if not job.owner.is_active:
            _finish(worker, Status.FAILED, "Its owner's account was suspended.")
            continue
        seconds = max(1, round(plan.time_limit_seconds - worker.seconds_used))
        request = SessionRequest(Kind.JOB, plan.ipus, plan.cores, plan.memory_bytes, seconds)
        try:
            snapshots.give_to(worker)
            _update(worker, session=join_queue(worker.volume, job.owner, request, worker))
        except OverQuota as refusal:
            message = f"Waiting for quota. {refusal.detail}"
            due.exclude(message=message).update(message=message)
            break
        except Conflict as refusal:
            due.filter(job=job).exclude(message=refusal.detail).update(message=refusal.detail)
            without_files.add(job.pk)
        except NotFound:
            _finish(worker, Status.FAILED, "The sweep's snapshot has been removed.")
        else:
            joined, room = True, room - 1
    return joined


def _take_end(worker: Worker) -> None:
    session, plan = worker.session, worker.job.plan
    assert session
    code = session.exit_code
    if code is None and session.end_reason in _LIKE_A_KILL:
        code = KILLED
    _update(worker, session=None, exit_code=code, seconds_used=worker.seconds_used + session.seconds_run)

    wanted = session.end_reason not in _FINAL and plan.restarts.wanted_after(code)
    if wanted and worker.restarts < plan.restarts.limit and worker.seconds_used < plan.time_limit_seconds:
        _restart(worker, session)
    elif code == 0 and session.end_reason not in _FINAL:
        _finish(worker, Status.COMPLETED, session.message)
    else:
        gave_up = f" It was given up after {counted(worker.restarts, 'restart')}." if wanted else ""
        _finish(worker, Status.FAILED, session.message + gave_up)


def _replace_volume(worker: Worker) -> None:
    """Give a worker an empty volume, as the old one would tie it to a host that is gone."""
    trash.discard(Volume.objects.filter(pk=worker.volume_id))
    _update(worker, volume=empty_volume(worker.job, worker.number), outputs=[])


def _restart(worker: Worker, ended: Session) -> None:
    pause = min(policy.job_backoff_seconds * 2**worker.restarts, LONGEST_BACKOFF_SECONDS)
    if ended.end_reason == EndReason.HOST_LOST:
        _replace_volume(worker)
    _update(
        worker,
        status=Status.PENDING,
        message=f"{ended.message} It restarts after a back-off of {duration(pause)}.",
        restarts=worker.restarts + 1,
        not_before=timezone.now() + timedelta(seconds=pause),
        deleting=False,
    )
    record("job.worker_restarted", name=worker.name, job_id=worker.job_id, exit_code=worker.exit_code)


def _finish(worker: Worker, status: Status, message: str) -> None:
    _update(worker, status=status, message=message, session=None, ended_at=timezone.now())
    if worker.deleting:
        _remove(worker)
    else:
        snapshots.trim(worker)
    job = Job.objects.get(pk=worker.job_id)
    if job.has_ended and not job.deleted_at:
        record(f"job.{job.status.lower()}", name=job.name, job_id=job.id)
        if job.plan.removes_workers:
            for each in job.workers.filter(removed_at=None):
                _remove(each)


def _remove(worker: Worker) -> None:
    _update(worker, removed_at=timezone.now())
    if worker.volume.storage_pool and not worker.volume.purged_at:
        storage_tasks.add(StorageTask.Kind.TRIM, worker.volume, folders=WORKING_FOLDERS)


def _update(worker: Worker, **fields: Any) -> None:
    Worker.objects.filter(pk=worker.pk).update(**fields)
    for name, value in fields.items():
        setattr(worker, name, value)
