"""What people do with deployments."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from django.utils import timezone

from workspaces.access import permissions
from workspaces.access.tokens import digest, new_token
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import locked
from workspaces.deployments import lifecycle, logs, versions
from workspaces.deployments.lifecycle import update as _update
from workspaces.deployments.versions import Serving, Source
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.models import Deployment, Project, Version, Volume, Workspace
from workspaces.policy import MIN_TIME_LIMIT_SECONDS, policy
from workspaces.quotas import ceilings
from workspaces.recipes.text import read_name
from workspaces.sessions.queue import advance_queue
from workspaces.storage import trash
from workspaces.wording import duration

KEY_PREFIX = "pbd_"
LONGEST_IDLE_SECONDS = 365 * 24 * 3600


def create(
    name: str, source: Source, serving: Serving, *, actor: User, idle_seconds: int | None = None
) -> tuple[Deployment, str]:
    """Create a deployment and start it. Also give its key, which cannot be had again."""
    name, project = read_name(name), source.project
    with locked(users=[actor.pk], projects=[project.id]):
        permissions.require_working_role(actor, project.id)
        ceilings.check_new_deployment(actor)
        deployment = Deployment.objects.create(
            project=project,
            owner=actor,
            name=name,
            model_name=name,
            idle_seconds=_read_idle_time(idle_seconds),
        )
        _update(deployment, current=versions.add(deployment, source, serving, actor=actor))
        key = _new_key(deployment, actor)
        record("deployment.created", actor=actor, name=name, deployment_id=deployment.id)
        lifecycle.advance_one(deployment)
    advance_queue()
    return deployment, key


def change(
    deployment: Deployment,
    source: Source | None,
    serving: Serving,
    *,
    actor: User,
    name: str | None = None,
    idle_seconds: int | Literal["longest"] | None = None,
) -> None:
    """Rename a deployment, or set its idle time; and with a source or a new way to serve, update it."""
    with _changing(deployment, actor) as current:
        if name is not None:
            _update(current, name=read_name(name))
            Volume.objects.filter(version__deployment=current).update(name=current.name)
        if idle_seconds is not None:
            _update(
                current, idle_seconds=None if idle_seconds == "longest" else _read_idle_time(idle_seconds)
            )
        if source or serving:
            source = source or _usual_source(current.next or current.version, serving, actor)
            _switch_to(current, versions.add(current, source, serving, actor=actor))
            versions.discard_old(current)
        record("deployment.changed", actor=actor, name=current.name, deployment_id=current.id)


def roll_back(deployment: Deployment, *, actor: User, number: int | None = None) -> None:
    """Go back to a version: by default the last that served. During an update, that only calls it off."""
    with _changing(deployment, actor) as current:
        if number is not None:
            wanted = next((each for each in versions.kept(current) if each.number == number), None)
        elif current.next:
            wanted = current.current
        else:
            earlier = (each for each in versions.by_last_use(current) if each.number < current.version.number)
            wanted = next((each for each in earlier if each.has_served), None)
        if wanted is None:
            remedy = "Choose one that the deployment lists, or update it."
            raise Conflict(
                "no_such_version", "There is no such version to go back to.", remedy, field="version"
            )
        _switch_to(current, wanted)
        record(
            "deployment.rolled_back",
            actor=actor,
            name=current.name,
            deployment_id=current.id,
            version=wanted.number,
        )


def start(deployment: Deployment, *, actor: User) -> None:
    """Wake a deployment, or try one that has failed again."""
    with _changing(deployment, actor) as current:
        _give_another_try(current.version)
        _update(current, awake=True)
        record("deployment.started", actor=actor, name=current.name, deployment_id=current.id)


def put_to_sleep(deployment: Deployment, *, actor: User) -> None:
    """Free a deployment's machine until its next request, and call off any update."""
    with _changing(deployment, actor) as current:
        note = f"{actor.get_username()} put it to sleep. {lifecycle.WAKES}"
        for version in filter(None, [current.current, current.next]):
            if not version.has_failed:
                lifecycle.stop(version, note, actor=actor)
        _update(current, awake=False, next=None)
        record("deployment.put_to_sleep", actor=actor, name=current.name, deployment_id=current.id)


def rotate_key(deployment: Deployment, *, actor: User) -> str:
    """Give a deployment a new key, which ends the old one."""
    with _changing(deployment, actor) as current:
        record("deployment.key_rotated", actor=actor, name=current.name, deployment_id=current.id)
        return _new_key(current, actor)


def delete(deployment: Deployment, *, actor: User) -> None:
    """Stop a deployment for good. Its files wait out the trash period, as a job's do."""
    with _changing(deployment, actor) as current:
        permissions.require_own(actor, current)
        for version in current.versions.filter(session__isnull=False):
            lifecycle.stop(version, "The deployment was deleted.", actor=actor)
        _update(current, deleted_at=timezone.now(), key_digest=None, awake=False, next=None)
        trash.discard(Volume.objects.kept().filter(version__deployment=current))
        logs.forget_old(current, keep=0)
        record("deployment.deleted", actor=actor, name=current.name, deployment_id=current.id)


def hand_over(project: Project, user: User, heir: User) -> None:
    """Give a leaver's deployments to another, and end the keys that they know. The caller holds the lock."""
    project.deployments.filter(key_made_by=user).update(key_digest=None, key_hint="", key_made_by=None)
    project.deployments.filter(owner=user).update(owner=heir)


@contextmanager
def _changing(deployment: Deployment, actor: User) -> Iterator[Deployment]:
    """Lock a deployment and read it afresh; and afterwards, do whatever follows from the change."""
    with locked(users=[deployment.owner_id], projects=[deployment.project_id]):
        if not (current := Deployment.objects.kept().with_details().filter(pk=deployment.pk).first()):
            raise NotFound("deployment")
        permissions.require_use(actor, current)
        yield current
        lifecycle.advance_one(deployment)
    advance_queue()


def _switch_to(deployment: Deployment, version: Version) -> None:
    """Have a version take over once it is ready; or at once, if the present one has never served."""
    if deployment.next and deployment.next != version:
        lifecycle.retire(deployment.next)
    _give_another_try(version)
    _update(deployment, next=None, update_problem="")
    if version != deployment.current and deployment.version.has_served:
        _update(deployment, next=version)
        return
    if version != deployment.current:
        lifecycle.retire(deployment.version)
    _update(deployment, current=version, awake=True)


def _usual_source(version: Version, serving: Serving, actor: User) -> Source:
    """Keep a version's files; but look for a path in its workspace as that is now, if it still exists."""
    workspace = Workspace.objects.visible_to(actor).filter(pk=version.workspace_id).first()
    return (
        Source.of_workspace(workspace, actor)
        if workspace and "path" in serving
        else Source.of_version(version)
    )


def _give_another_try(version: Version) -> None:
    now = timezone.now()
    _update(version, has_failed=False, failures=0, not_before=now, used_at=now, replaced_at=None)


def _new_key(deployment: Deployment, actor: User) -> str:
    key = new_token(KEY_PREFIX)
    _update(deployment, key_digest=digest(key), key_hint=key[-4:], key_made_by=actor)
    return key


def _read_idle_time(seconds: int | None) -> int | None:
    longest = policy.idle_limit_seconds or LONGEST_IDLE_SECONDS
    shortest = min(MIN_TIME_LIMIT_SECONDS, longest)
    if seconds is not None and not shortest <= seconds <= longest:
        remedy = f"Choose from {duration(shortest)} to {duration(longest)}."
        raise Invalid(
            "invalid_idle_time", "That idle time is outside what is allowed.", remedy, field="idle_seconds"
        )
    return seconds
