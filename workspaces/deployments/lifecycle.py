"""Keeps each deployment's sessions as they should be: starts, restarts, updates, sleep and leases."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Model, Q
from django.utils import timezone

from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.failures import failure_logged
from workspaces.changes.locks import locked
from workspaces.deployments import logs
from workspaces.errors import OverQuota
from workspaces.models import Deployment, Session, State, Version, Volume
from workspaces.policy import policy
from workspaces.protocol import EndReason
from workspaces.sessions import extensions
from workspaces.sessions.ending import begin_stop
from workspaces.sessions.joining import SessionRequest, join_queue
from workspaces.sessions.kinds import Kind
from workspaces.sessions.queue import advance_queue
from workspaces.wording import duration

MAX_FAILURES = 3
STEADY_SECONDS = 300  # after serving for so long, earlier failures are forgotten
# A replaced version runs on until gateways have heard of the change, and its last requests are answered.
QUIET_BEFORE_STOP = timedelta(seconds=5)
LONGEST_DRAIN = timedelta(minutes=2)
WAKES = "A request wakes it."

_NOT_ITS_FAULT = {EndReason.USER, EndReason.ADMIN, EndReason.TIME_LIMIT}
_WANTED = [State.QUEUED, State.STARTING, State.RUNNING]


def advance(volumes: list[UUID] | None = None) -> bool:
    """Advance every deployment, or those that have these volumes. Say whether the queue may move."""
    if not _any_exist():
        return False
    now, changed = timezone.now(), False
    versions = Version.objects.filter(session__isnull=False)
    unsettled = Q(awake=True) | Q(next__isnull=False) | Q(pk__in=versions.values("deployment"))
    found = Deployment.objects.kept().filter(unsettled).with_details()
    if volumes is not None:
        found = found.filter(pk__in=Version.objects.filter(volume__in=volumes).values("deployment"))
    draining = set(versions.filter(replaced_at__isnull=False).values_list("deployment", flat=True))
    for deployment in found:
        if deployment.pk in draining or not _is_settled(deployment, now):
            with failure_logged(f"Advancing deployment {deployment.pk}"):
                advance_one(deployment)
                changed = True
    return changed


def _any_exist() -> bool:
    """Ask the cheap question first. Django takes milliseconds just to write a query `with_details`."""
    return Deployment.objects.kept().exists()


def advance_one(deployment: Deployment) -> None:
    """Do whatever is due for a deployment. The caller advances the queue."""
    with locked(users=[deployment.owner_id], projects=[deployment.project_id]):
        if current := _reread(deployment):
            _advance(current, timezone.now())


def wake(deployment_id: UUID) -> None:
    """Start a deployment that sleeps, as a request has come for it."""
    if deployment := Deployment.objects.kept().filter(pk=deployment_id).first():
        with locked(users=[deployment.owner_id], projects=[deployment.project_id]):
            if (current := _reread(deployment)) and not current.version.has_failed:
                update(current.version, used_at=timezone.now())
                update(current, awake=True)
                _advance(current, timezone.now())
        advance_queue()


def renew_leases() -> None:
    """Extend the leases that are half over, as far as no promised start would suffer."""
    if not _any_exist():
        return
    now = timezone.now()
    serving = Deployment.objects.kept().filter(current__session__state=State.RUNNING).with_details()
    for deployment in serving:
        session = deployment.version.session
        assert session and session.granted_until
        # Under a tight quota, an update can start only on the IPUs of the version before it.
        update_needs_its_ipus = deployment.next is not None and deployment.next.session is None
        if (
            session.granted_until - now
        ).total_seconds() < session.asked_seconds / 2 and not update_needs_its_ipus:
            with failure_logged(f"Renewing the lease of deployment {deployment.pk}"):
                extensions.renew_lease(session)


def stop(version: Version, note: str, *, actor: User | None = None) -> None:
    """Stop a version's session, if it has one. The caller holds the project's lock."""
    if version.session:
        begin_stop(version.session, EndReason.USER if actor else EndReason.IDLE, note, actor=actor)
    update(version, session=None, note=note)


def retire(version: Version) -> None:
    """Let a version that is no longer wanted answer its last requests, and then stop."""
    update(version, replaced_at=timezone.now())
    if not version.is_serving:
        stop(version, "Another version took its place.")


def fail_without_files(volume: Volume, problem: str) -> None:
    """Give up the version whose files could not be copied. The caller holds the project's lock."""
    for version in Version.objects.filter(volume=volume):
        update(version, session=None, note=problem, has_failed=True)


def update(row: Model, **fields: Any) -> None:
    """Change some fields, in the database and on the object."""
    type(row)._base_manager.filter(pk=row.pk).update(**fields)
    for name, value in fields.items():
        setattr(row, name, value)


def _reread(deployment: Deployment) -> Deployment | None:
    """Read it again under its locks. With another owner by now, it is left for the next sweep."""
    return (
        Deployment.objects.kept().with_details().filter(pk=deployment.pk, owner=deployment.owner_id).first()
    )


def _is_settled(deployment: Deployment, now: datetime) -> bool:
    version = deployment.version
    is_as_wanted = version.is_serving and version.has_served and not _is_idle(deployment, now)
    return is_as_wanted and not deployment.next


def _advance(deployment: Deployment, now: datetime) -> None:
    for version in filter(None, [deployment.current, deployment.next]):
        if version.is_serving and not version.has_served:
            update(version, has_served=True)
        elif version.session and version.session.state not in _WANTED:
            _take_end(deployment, version, version.session)
    if deployment.next:
        _follow_update(deployment, deployment.next, now)
    if deployment.version.has_failed:
        update(deployment, awake=False)
    elif deployment.awake and _is_idle(deployment, now):
        stop(
            deployment.version,
            f"It had no request for {duration(deployment.sleeps_after_seconds or 0)}. {WAKES}",
        )
        update(deployment, awake=False)
    for replaced in deployment.versions.filter(session__isnull=False, replaced_at__isnull=False):
        assert replaced.replaced_at
        if now > min(
            max(replaced.used_at, replaced.replaced_at) + QUIET_BEFORE_STOP,
            replaced.replaced_at + LONGEST_DRAIN,
        ):
            stop(replaced, "Another version took its place.")
    for wanted in filter(None, [deployment.next, deployment.current if deployment.awake else None]):
        if wanted.session is None and wanted.not_before <= now:
            _start(deployment, wanted)


def _take_end(deployment: Deployment, version: Version, session: Session) -> None:
    """Decide what follows a session that was ended by something else than this module."""
    if session.end_reason in _NOT_ITS_FAULT and version == deployment.current:
        cause = (
            "Its lease on its machine was not renewed."
            if session.end_reason == EndReason.TIME_LIMIT
            else session.message
        )
        update(version, session=None, note=f"{cause} {WAKES}")
        update(deployment, awake=False)
        return
    has_served = version.has_served or session.ready_at is not None
    was_steady = session.ready_at and timezone.now() - session.ready_at > timedelta(seconds=STEADY_SECONDS)
    failures = 1 if was_steady else version.failures + 1
    gives_up = not has_served or failures >= MAX_FAILURES or version == deployment.next
    update(
        version,
        session=None,
        note=session.message if gives_up else f"{session.message} It is started again.",
        has_served=has_served,
        has_failed=gives_up,
        failures=failures,
        not_before=timezone.now() + timedelta(seconds=policy.job_backoff_seconds * (failures - 1)),
    )
    if gives_up:
        record(
            "deployment.failed", name=deployment.name, deployment_id=deployment.id, message=session.message
        )


def _follow_update(deployment: Deployment, new: Version, now: datetime) -> None:
    if new.has_failed:
        update(deployment, next=None, update_problem=f"Version {new.number} did not take over. {new.note}")
    elif new.is_serving:
        retire(deployment.version)
        update(new, used_at=now)
        update(deployment, current=new, next=None, awake=True)
        record("deployment.updated", name=deployment.name, deployment_id=deployment.id, version=new.number)


def _is_idle(deployment: Deployment, now: datetime) -> bool:
    version, limit = deployment.version, deployment.sleeps_after_seconds
    session = version.session
    if not limit or not version.has_served or (session and session.state == State.STARTING):
        return False
    since = max(version.used_at, session.ready_at) if session and session.ready_at else version.used_at
    return now - since >= timedelta(seconds=limit)


def _start(deployment: Deployment, version: Version) -> None:
    volume, machine = version.volume, version.machine_type
    if volume.deleted_at or volume.copy_problem:
        update(
            version, has_failed=True, note=volume.copy_problem or "Its files have been removed. Update it."
        )
        return
    if not deployment.owner.is_active:
        update(version, note="Its owner's account is suspended.")
        return
    request = SessionRequest(
        Kind.DEPLOYMENT,
        machine.ipus,
        machine.cores,
        machine.memory_bytes,
        policy.deployment_lease_seconds,
        machine.name,
    )
    logs.forget_old(deployment)
    try:
        update(version, session=join_queue(volume, deployment.owner, request), note="")
    except OverQuota as refusal:
        update(version, note=f"Waiting for quota. {refusal.detail}")
