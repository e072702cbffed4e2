"""Creating and deleting jobs."""

from uuid import uuid4

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from workspaces.access import permissions
from workspaces.access.users import User
from workspaces.catalog.choices import check_some_host_admits, choose_image, choose_machine_type
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.errors import Conflict, Invalid, NotFound, Refusal
from workspaces.jobs import snapshots, workers
from workspaces.jobs.models import UNFINISHED
from workspaces.models import Curve, Host, Job, LogChunk, Project, Role, Status, Volume, Worker, Workspace
from workspaces.policy import MIN_TIME_LIMIT_SECONDS, policy
from workspaces.quotas import allowances, ceilings
from workspaces.recipes.images import stand_in_note
from workspaces.recipes.jobs import names, runs
from workspaces.recipes.jobs.grids import Grid, Parameters, Sweep
from workspaces.recipes.jobs.ipujob import JobFile, Share
from workspaces.recipes.jobs.plan import Plan
from workspaces.recipes.jobs.pod_extras import CONTAINER
from workspaces.sessions.queue import advance_queue
from workspaces.storage import trash
from workspaces.wording import counted, duration

MAX_UNFINISHED_WORKERS = 2000  # of one person


def create(file: JobFile, *, actor: User, project: str = "", dry_run: bool = False) -> Job:
    """Create a job from an IPUJob file. A dry run makes every check, and gives a job that is not stored."""
    chosen = permissions.choose_project(actor, project)
    with locked(users=[actor.pk], projects=[chosen.id]):
        job = _create_from(file, chosen, actor)
        job = Job.objects.visible_to(actor).get(pk=job.pk)
        transaction.set_rollback(dry_run)
    return job


def run(
    workspace: Workspace,
    path: str,
    *,
    actor: User,
    parameters: Parameters | None = None,
    sweep: Sweep | None = None,
    name: str = "",
    machine_type: str = "",
    time_limit_seconds: int | None = None,
) -> Job:
    """Create a job that runs a notebook or a script, on a copy of the workspace as it is now.

    With a sweep, it has a worker for each combination of values.
    """
    permissions.require_use(actor, workspace)
    grid = Grid.of(path, parameters or {}, sweep or {})
    name = name.strip() or _name_after(path)
    if not names.is_name(name):
        raise Invalid("invalid_name", "That cannot be a job's name.", names.NAME_RULE, field="name")
    seconds = policy.job_limit_seconds if time_limit_seconds is None else time_limit_seconds
    if not MIN_TIME_LIMIT_SECONDS <= seconds <= policy.job_limit_seconds:
        raise Invalid(
            "invalid_time_limit",
            "That time limit is outside what a job may have.",
            f"Choose from {duration(MIN_TIME_LIMIT_SECONDS)} to {duration(policy.job_limit_seconds)}.",
            field="time_limit_seconds",
        )
    machine = choose_machine_type(machine_type or workspace.machine_type_id, workspace.storage_pool)
    plan = Plan(
        instances=grid.size,
        ipus=machine.ipus,
        cores=machine.cores,
        memory_bytes=Host.objects.most_usable().of_memory(machine.memory_bytes),
        time_limit_seconds=seconds,
        image=choose_image(workspace.image_id)[0].name,
        image_alias=workspace.image_alias,
        command=runs.command_for(path, grid.fixed),
        grid=grid,
    )
    with locked(users=[actor.pk], projects=[workspace.project_id]):
        permissions.require_use(actor, workspace)
        return _create_on_copy(workspace, name, plan, actor)


def run_again(job: Job, *, actor: User) -> Job:
    """Create a sweep with another's values, on the very same files, packages and image."""
    with locked(users=[actor.pk], projects=[job.project_id]):
        permissions.require_use(actor, job)
        snapshot = _snapshot_of(job)
        assert job.plan.grid
        return _create_on_copy(snapshot, _name_after(job.plan.grid.path), job.plan, actor)


def retry(job: Job, *, actor: User) -> None:
    """Run a sweep's failed runs again, each on a new copy of its snapshot."""
    with locked(users=[job.owner_id], projects=[job.project_id]):
        permissions.require_own(actor, job)
        _snapshot_of(job)
        permissions.require_working_role(job.owner, job.project_id)
        failed = list(Worker.objects.filter(job=job, status=Status.FAILED).values_list("number", flat=True))
        if not failed:
            raise Conflict("nothing_failed", "No run of the sweep has failed.", "Run it again instead.")
        _check_unfinished(job.owner, len(failed))
        for number in failed:
            workers.add(job, number)
        record("job.retried", actor=actor, name=job.name, job_id=job.id, runs=len(failed))
        _queue_workers(job)


def scale(job: Job, instances: int) -> None:
    """Change the number of a job's instances. The highest numbers go first."""
    with locked(users=[job.owner_id], projects=[job.project_id]):
        if (current := Job.objects.kept().filter(pk=job.pk).first()) is None:
            raise NotFound("job")
        before = Plan.model_validate(current.recipe).instances
        _check_unfinished(current.owner, max(0, instances - before))
        current.recipe["instances"] = instances
        current.save(update_fields=["recipe"])
        for worker in current.workers.filter(number__gte=instances, removed_at=None):
            workers.scale_away(worker)
        for number in range(before, instances):
            workers.add(current, number)
        record("job.scaled", name=job.name, job_id=job.id, instances=instances)
        workers.advance_those_of(job.owner_id, job.project_id)
    advance_queue()


def delete(job: Job, *, actor: User | None) -> None:
    """Delete a job, and end its workers. Their files wait out the trash period, as a workspace's do.

    With no actor, its IPUJob has been deleted, by somebody whom Kubernetes let do so.
    """
    with locked(projects=[job.project_id]):
        if not Job.objects.kept().filter(pk=job.pk).exists():
            raise NotFound("job")
        if actor:
            permissions.require_own(actor, job)
        Job.objects.filter(pk=job.pk).update(deleted_at=timezone.now())
        trash.discard(Volume.objects.filter(Q(worker__job=job) | Q(snapshot_of=job)))
        give_up(job, "The job was deleted.", actor=actor)
        LogChunk.objects.filter(session__worker__job=job).delete()
        Curve.objects.filter(worker__job=job).delete()
        record("job.deleted", actor=actor, name=job.name, job_id=job.id)
    advance_queue()


def give_up(job: Job, message: str, *, actor: User | None) -> None:
    """End a job's unfinished workers. The caller holds its project's lock, and advances the queue."""
    for worker in Worker.objects.filter(job=job, status__in=UNFINISHED):
        workers.give_up(worker, message, actor=actor)


def _name_after(path: str) -> str:
    return names.named_after(path.rpartition("/")[2].rpartition(".")[0])


def _create_on_copy(source: Volume, name: str, plan: Plan, actor: User) -> Job:
    job = _store(name, plan, source.project, actor, [])
    copy = snapshots.take(source, job)
    if plan.grid and plan.grid.sweep:
        job.snapshot = copy
        job.save(update_fields=["snapshot"])
        for number in range(plan.instances):
            workers.add(job, number)
    else:
        Worker.objects.create(job=job, number=0, volume=copy)
    _queue_workers(job)
    return job


def _snapshot_of(job: Job) -> Volume:
    if not job.is_sweep:
        raise Conflict("not_a_sweep", "Only a sweep keeps a snapshot of its files.", "Create the job anew.")
    if not (snapshot := Volume.objects.kept().filter(snapshot_of=job).first()):
        raise NotFound("job")
    if snapshot.copy_problem:
        raise Conflict("no_files", f"The sweep has no snapshot. {snapshot.copy_problem}", "Create it anew.")
    return snapshot


def _create_from(file: JobFile, project: Project, actor: User) -> Job:
    try:
        image, alias = choose_image(file.image)
    except Refusal as refusal:
        raise file.document.refusal(
            (*CONTAINER, "image"), refusal.detail, refusal.remedy, refusal.code
        ) from None
    plan = file.plan(image=image.name, share=_share(file), longest_seconds=policy.job_limit_seconds)
    plan = plan.model_copy(update={"image_alias": alias})
    if not (plan.command.command or plan.command.args or image.custom):
        raise file.document.refusal(CONTAINER, "the container has no command.", "Add command, or a launcher.")
    warnings = [*([stand_in_note(alias, image.name)] if alias else []), *file.warnings]
    job = _store(file.name, plan, project, actor, warnings)
    for number in range(plan.instances):
        workers.add(job, number)
    _queue_workers(job)
    return job


def _share(file: JobFile) -> Share:
    """Find the least that any host gives with a partition of this size, so that it may start on all."""
    hosts, now = list(Host.objects.joined()), timezone.now()
    if file.origin:
        hosts = [host for host in hosts if host.storage_pool == file.origin.storage_pool]
    shares = [host.capacity(now).share_of(file.ipus) for host in hosts if host.ipus >= file.ipus]
    if not shares:
        largest = counted(max((host.ipus for host in hosts), default=0), "IPU")
        raise file.document.refusal(
            ("spec", "ipusPerJobInstance"),
            f"no host has {counted(file.ipus, 'IPU')}; the largest has {largest}.",
            "Ask for fewer.",
            "impossible_machine_type",
        )
    memory_bytes = Host.objects.most_usable().of_memory(min(each.memory_bytes for each in shares))
    return Share(min(each.cores for each in shares), memory_bytes)


def _store(name: str, plan: Plan, project: Project, actor: User, warnings: list[str]) -> Job:
    of_participant = permissions.require_working_role(actor, project.id) == Role.PARTICIPANT
    check_some_host_admits(actor)
    namesakes = Job.objects.kept().filter(project=project, name=name, of_participant=of_participant)
    if (namesakes.filter(owner=actor) if of_participant else namesakes).exists():
        detail = f'ipujob.graphcore.ai "{name}" already exists.'
        raise Conflict(
            "name_taken", detail, "Delete that job, or use another name or generateName.", field="name"
        )
    _check_unfinished(actor, plan.instances)
    ceilings.check_new_job(actor)
    allowances.check_possible(actor, project, ipus=plan.ipus, seconds=plan.time_limit_seconds)
    recipe = plan.model_dump(mode="json")
    job = Job.objects.create(
        id=plan.origin.uid if plan.origin else uuid4(),
        through_kubectl=plan.origin is not None,
        project=project,
        owner=actor,
        name=name,
        of_participant=of_participant,
        recipe=recipe,
        warnings=warnings,
    )
    record("job.created", actor=actor, name=name, job_id=job.id)
    return job


def _check_unfinished(owner: User, more: int) -> None:
    unfinished = Worker.objects.filter(job__owner=owner, status__in=UNFINISHED).count()
    if more and unfinished + more > MAX_UNFINISHED_WORKERS:
        detail = (
            f"You may have {MAX_UNFINISHED_WORKERS:,} workers waiting or running, and have {unfinished:,}."
        )
        raise Conflict("too_many_jobs", detail, "Wait for some to end, or delete some.")


def _queue_workers(job: Job) -> None:
    if workers.advance_those_of(job.owner_id, job.project_id):
        advance_queue()
