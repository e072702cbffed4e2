"""Adding hosts to the fleet, and taking them out of service."""

import re
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from workspaces.access.tokens import digest, new_token
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import installation_locked, locked, placement_locked
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.fleet import storage_results
from workspaces.jobs import workers
from workspaces.models import Host, QueueEntry, Session, StorageTask, Volume
from workspaces.protocol import EndReason
from workspaces.sessions.actions import read_reason
from workspaces.sessions.ending import begin_stop, end, requeue
from workspaces.sessions.queue import advance_queue, update_entries

TOKEN_PREFIX = "pbh_"
GIVEN_TOKEN = re.compile(rf"{TOKEN_PREFIX}[A-Za-z0-9_-]{{32,200}}")
NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")


@installation_locked()
def add(name: str, *, actor: User | None, token: str | None = None) -> tuple[Host, str]:
    """Add a host, and give the token with which its agent joins. Only the token's digest is kept."""
    if not NAME.fullmatch(name):
        raise Invalid(
            "invalid_name",
            "A host's name also names its queue and labels its containers.",
            "Use up to 63 lower-case letters, digits and dashes, as in pod16-a.",
            field="name",
        )
    if Host.objects.in_fleet().filter(name=name).exists():
        raise Conflict(
            "name_taken", f"There is already a host called {name}.", "Choose another name.", field="name"
        )
    if token is not None and not GIVEN_TOKEN.fullmatch(token):
        raise Invalid(
            "invalid_token",
            "That cannot be a host's token.",
            f"Write {TOKEN_PREFIX} and 32 or more random letters.",
        )
    token = token or new_token(TOKEN_PREFIX)
    host = Host.objects.create(name=name, token_digest=digest(token))
    record("host.added", actor=actor, host=host)
    return host, token


@transaction.atomic
def replace_token(host: Host, *, actor: User | None) -> str:
    """Give a host a new token, which ends the old one."""
    token = new_token(TOKEN_PREFIX)
    _update(host, token_digest=digest(token))
    record("host.token_replaced", actor=actor, host=host)
    return token


@transaction.atomic
def revoke_token(host: Host, *, actor: User | None) -> None:
    """End a host's token. Like any silent host, it keeps its sessions until their deadlines."""
    _update(host, token_digest=None)
    record("host.token_revoked", actor=actor, host=host)


def cordon(host: Host, *, actor: User | None) -> None:
    """Keep new sessions off a host. Those that it has run on."""
    _set_mode(host, Host.Mode.CORDONED, actor)
    advance_queue()


def uncordon(host: Host, *, actor: User | None) -> None:
    """Put a cordoned or drained host back into service."""
    _set_mode(host, Host.Mode.ACTIVE, actor)
    advance_queue()


def drain(host: Host, *, actor: User | None, why: str = "") -> None:
    """Cordon a host, and stop its sessions in good order."""
    why = read_reason(why)
    message = f"An administrator took its host out of service{f': {why}' if why else '.'}"
    _set_mode(host, Host.Mode.DRAINING, actor)  # first, so that no more can be placed there
    placed = Session.objects.placed().filter(host=host)
    with locked(projects=placed.project_ids()):
        for session in placed:
            if session.is_ordered:
                begin_stop(session, EndReason.ADMIN, message, actor=actor)
            else:
                requeue(session, "Its host was taken out of service before it started.")
    advance_queue()


def retire(host: Host, *, actor: User | None) -> None:
    """Remove a host, unless sandboxes are known to run there: they would go on writing to their volumes."""
    with placement_locked():
        host.refresh_from_db()
        if not host.is_silent(timezone.now()) and host.allocations.exists():
            raise Conflict(
                "host_in_use",
                f"{host} still answers, and has sessions.",
                "Drain it, and remove it once it is empty.",
            )
        _update(host, mode=Host.Mode.CORDONED)
    remove(host, actor=actor)


def remove(host: Host, *, actor: User | None) -> None:
    """Take the administrator's word that a host is gone, and free all that it held."""
    with placement_locked():  # first, so that no more can be placed there
        _update(host, mode=Host.Mode.CORDONED)
    pool, placed = host.storage_pool, Session.objects.placed().filter(host=host)
    with locked(projects=placed.project_ids() | _projects_using(pool)):
        for session in placed:
            if session.is_ordered:
                end(session, EndReason.HOST_LOST, "An administrator removed its host.", actor=actor)
            else:
                requeue(session, "Its host was removed before it started.")
        _set_mode(host, Host.Mode.REMOVED, actor, token_digest=None)
        storage_results.release(host)
        if pool and not Host.objects.joined().filter(storage_pool=pool).exists():
            workers.leave_pool(pool)
    update_entries(QueueEntry.objects.filter(leaving_host=host), leaving_host=None)
    advance_queue()


def expect_restart(host: Host) -> None:
    """Call a host unready until its next agent says otherwise."""
    _update(host, ready=False)


def confirm_empty(host: Host, message: str) -> None:
    """End a host's sessions, on the word of whoever has just removed every sandbox with its agent down."""
    with placement_locked():
        expect_restart(host)
    placed = Session.objects.placed().filter(host=host)
    with locked(projects=placed.project_ids()):
        for session in placed:
            end(session, EndReason.ADMIN, message)


def authenticate(token: str) -> Host | None:
    """Find the host whose token this is."""
    return Host.objects.in_fleet().filter(token_digest=digest(token)).first()


def _projects_using(pool: str) -> set[UUID]:
    if not pool:
        return set()
    with_volumes = (
        Volume.objects.stored().filter(storage_pool=pool).order_by().values_list("project", flat=True)
    )
    with_tasks = StorageTask.objects.filter(storage_pool=pool).values_list("volume__project", flat=True)
    return {*with_volumes.distinct(), *with_tasks}


def _set_mode(host: Host, mode: Host.Mode, actor: User | None, **fields: object) -> None:
    with placement_locked():
        changes = Host.objects.filter(pk=host.pk).exclude(mode=mode).exists()
        _update(host, mode=mode, **fields)
        if changes:
            record(f"host.{mode}", actor=actor, host=host)


def _update(host: Host, **fields: object) -> None:
    if not Host.objects.in_fleet().filter(pk=host.pk).update(**fields):
        raise NotFound("host")
    host.refresh_from_db()
