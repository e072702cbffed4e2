"""A job's workers: putting each in the queue, and deciding what follows when its session has ended."""

from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import NotFound, OverQuota
from workspaces.jobs.models import UNFINISHED
from workspaces.models import Chore, Job, MachineType, Session, Status, Worker, Workspace
from workspaces.policy import policy
from workspaces.protocol import WORKING_FOLDERS, EndReason
from workspaces.quotas import allowances
from workspaces.recipes.jobs.plan import KILLED
from workspaces.sessions import actions as sessions
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.queue import advance_queue
from workspaces.storage import storage_tasks, trash
from workspaces.wording import counted, duration

# The rest of one person's workers wait outside the queue, which stays short and cheap to plan.
QUEUED_PER_PERSON = 16
LONGEST_BACKOFF_SECONDS = 300

_FINAL = {EndReason.ADMIN, EndReason.TIME_LIMIT, EndReason.DISK_QUOTA, EndReason.DISK_FULL}
_LIKE_A_KILL = {EndReason.USER, EndReason.HOST_LOST, EndReason.OUT_OF_MEMORY, EndReason.EXITED}


@exclusive()
def advance() -> bool:
    """Says whether anybody joined the queue, which the caller then advances."""
    for worker in Worker.objects.filter(status__in=UNFINISHED, session__ended_at__isnull=False):
        _take_end(worker)
    due = Worker.objects.filter(status=Status.PENDING, session=None, not_before__lte=timezone.now())
    groups = due.order_by().values_list("job__owner", "job__project").distinct()
    return (
        sum(_enqueue(due.filter(job__owner=owner, job__project=project), owner) for owner, project in groups)
        > 0
    )


def note_running(session: Session) -> None:
    Worker.objects.filter(session=session).update(status=Status.RUNNING)


def note_outputs(session: Session, names: list[str]) -> None:
    if names:
        Worker.objects.filter(sessions=session).update(outputs=names)


@exclusive()
def delete(worker: Worker, *, actor: User) -> None:
    """One that runs is killed, and its job's restart policy decides what follows. The job stays."""
    current = Worker.objects.filter(pk=worker.pk, removed_at=None).first()
    if current is None:
        raise NotFound("worker")
    permissions.require_own(actor, current.job)
    message = "The worker was deleted."
    if current.session:
        begin_stop(current.session, EndReason.USER, message, actor=actor)
        _update(current, deleting=True)
    else:
        give_up(current, message, actor=actor)
        _remove(current)
    record("job.worker_deleted", actor=actor, name=current.name, job_id=current.job_id)
    advance()
    advance_queue()


def give_up(worker: Worker, message: str, *, actor: User | None) -> None:
    if worker.session:
        begin_stop(worker.session, EndReason.USER, message, actor=actor)
    if worker.status in UNFINISHED:
        _finish(worker, Status.FAILED, message)


def fail_without_files(folder: Workspace, problem: str) -> None:
    """End the worker whose folder could not be copied, or it would run what the repository has instead."""
    for worker in Worker.objects.filter(workspace=folder, status__in=UNFINISHED):
        _finish(worker, Status.FAILED, problem)


def leave_pool(pool: str) -> None:
    """Its last host was removed, so workers that were waiting to start there never would."""
    message = "The last host that had its files was removed."
    for worker in Worker.objects.filter(status=Status.PENDING, workspace__storage_pool=pool):
        if worker.session:
            begin_stop(worker.session, EndReason.HOST_LOST, message)
        elif worker.job.plan.command.fresh:
            _change_folder(worker)
        else:
            _finish(worker, Status.FAILED, message)


def empty_folder(job: Job, number: int) -> Workspace:
    """A worker's sessions take their size from its job, so the machine type here is only a formality."""
    return Workspace.objects.create(
        project=job.project,
        owner=job.owner,
        name=f"{job.name}-worker-{number}",
        for_job=True,
        image_id=job.plan.image,
        machine_type=MachineType.objects.all()[0],
        time_limit_seconds=job.plan.time_limit_seconds,
    )


def _enqueue(due: QuerySet[Worker], owner_id: int) -> int:
    """One person's, in one project, oldest first. One that must wait for quota is not passed."""
    room = QUEUED_PER_PERSON - Session.objects.waiting().filter(user=owner_id, worker__isnull=False).count()
    first = due.select_related("job__owner", "workspace__project").order_by("job__created_at", "number")
    joined, now = 0, timezone.now()
    for worker in first[: max(0, room)]:
        job, plan = worker.job, worker.job.plan
        seconds = max(1, round(plan.time_limit_seconds - worker.seconds_used))
        if not job.owner.is_active:
            _finish(worker, Status.FAILED, "Its owner's account was suspended.")
            continue
        try:
            allowances.check_new_session(
                job.owner, worker.workspace.project, ipus=plan.ipus, seconds=seconds, now=now
            )
        except OverQuota as refusal:
            message = f"Waiting for quota. {refusal.detail}"
            due.exclude(message=message).update(message=message)
            break
        session = sessions.join_queue(
            worker.workspace,
            job.owner,
            worker=worker,
            machine_type="job",
            ipu_count=plan.ipus,
            cores=plan.cores,
            memory_bytes=plan.memory_bytes,
            time_limit_seconds=seconds,
            claimed_at=now,  # nobody has to take up its turn
        )
        _update(worker, session=session)
        joined += 1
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


def _change_folder(worker: Worker) -> None:
    """The old one would tie it to a host that is gone."""
    trash.discard(Workspace.objects.filter(pk=worker.workspace_id))
    _update(worker, workspace=empty_folder(worker.job, worker.number), outputs=[])


def _restart(worker: Worker, ended: Session) -> None:
    pause = min(policy.job_backoff_seconds * 2**worker.restarts, LONGEST_BACKOFF_SECONDS)
    if ended.end_reason == EndReason.HOST_LOST:
        _change_folder(worker)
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
    job = Job.objects.get(pk=worker.job_id)
    if job.has_ended and not job.deleted_at:
        record(f"job.{job.status.lower()}", name=job.name, job_id=job.id)
        for each in job.workers.filter(removed_at=None) if job.plan.removes_workers else ():
            _remove(each)


def _remove(worker: Worker) -> None:
    _update(worker, removed_at=timezone.now())
    if worker.workspace.storage_pool and not worker.workspace.purged_at:
        storage_tasks.add(Chore.Kind.TRIM, worker.workspace, folders=WORKING_FOLDERS)


def _update(worker: Worker, **fields: Any) -> None:
    Worker.objects.filter(pk=worker.pk).update(**fields)
    for name, value in fields.items():
        setattr(worker, name, value)
