"""Adding hosts to the fleet, and taking them out of service."""

import re

from django.utils import timezone

from workspaces.access.tokens import digest, new_token
from workspaces.access.users import User
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.fleet import storage_results
from workspaces.jobs import workers
from workspaces.models import Host, Session
from workspaces.protocol import EndReason
from workspaces.sessions.actions import read_reason
from workspaces.sessions.ending import begin_stop, end, requeue
from workspaces.sessions.queue import advance_queue

TOKEN_PREFIX = "pbh_"
NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")


@exclusive()
def add(name: str, *, actor: User | None) -> tuple[Host, str]:
    """The host, and the token with which its agent joins. Only the token's digest is kept."""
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
    token = new_token(TOKEN_PREFIX)
    host = Host.objects.create(name=name, token_digest=digest(token))
    record("host.added", actor=actor, host=host)
    return host, token


@exclusive()
def replace_token(host: Host, *, actor: User | None) -> str:
    token = new_token(TOKEN_PREFIX)
    _update(host, token_digest=digest(token))
    record("host.token_replaced", actor=actor, host=host)
    return token


@exclusive()
def revoke_token(host: Host, *, actor: User | None) -> None:
    """The host falls silent, and like any silent host keeps its sessions until their deadlines."""
    _update(host, token_digest=None)
    record("host.token_revoked", actor=actor, host=host)


def cordon(host: Host, *, actor: User | None) -> None:
    """No new session goes there; those it has run on."""
    _set_mode(host, Host.Mode.CORDONED, actor)


def uncordon(host: Host, *, actor: User | None) -> None:
    _set_mode(host, Host.Mode.ACTIVE, actor)


@exclusive()
def drain(host: Host, *, actor: User | None, why: str = "") -> None:
    """Cordon, and stop its sessions in good order."""
    why = read_reason(why)
    message = f"An administrator took its host out of service{f': {why}' if why else '.'}"
    for session in Session.objects.placed().filter(host=host):
        if session.ordered:
            begin_stop(session, EndReason.ADMIN, message, actor=actor)
        else:
            requeue(session, "Its host was taken out of service before it started.")
    _set_mode(host, Host.Mode.DRAINING, actor)


@exclusive()
def retire(host: Host, *, actor: User | None) -> None:
    """Remove, unless sandboxes are known to run there: they would go on writing to their workspaces."""
    host.refresh_from_db()
    if not host.is_silent(timezone.now()) and Session.objects.placed().filter(host=host).exists():
        raise Conflict(
            "host_in_use",
            f"{host} still answers, and has sessions.",
            "Drain it, and remove it once it is empty.",
        )
    remove(host, actor=actor)


@exclusive()
def remove(host: Host, *, actor: User | None) -> None:
    """The administrator's word that the host is gone, which frees all that it held."""
    for session in Session.objects.placed().filter(host=host):
        if session.ordered:
            end(session, EndReason.HOST_LOST, "An administrator removed its host.", actor=actor)
        else:
            requeue(session, "Its host was removed before it started.")
    Session.objects.filter(leaving_host=host).update(leaving_host=None)
    _update(host, token_digest=None)
    _set_mode(host, Host.Mode.REMOVED, actor)
    storage_results.release(host)
    if host.storage_pool and not Host.objects.joined().filter(storage_pool=host.storage_pool).exists():
        workers.leave_pool(host.storage_pool)


def expect_restart(host: Host) -> None:
    """What its last agent said no longer holds: it is ready when the next one says so."""
    _update(host, ready=False)


@exclusive()
def confirm_empty(host: Host, message: str) -> None:
    """The word of whoever has just removed every sandbox from the host, with its agent down."""
    expect_restart(host)
    for session in Session.objects.placed().filter(host=host):
        end(session, EndReason.ADMIN, message)


def authenticate(token: str) -> Host | None:
    return Host.objects.in_fleet().filter(token_digest=digest(token)).first()


@exclusive()
def _set_mode(host: Host, mode: Host.Mode, actor: User | None) -> None:
    changes = Host.objects.filter(pk=host.pk).exclude(mode=mode).exists()
    _update(host, mode=mode)
    if changes:
        record(f"host.{mode}", actor=actor, host=host)
    advance_queue()


def _update(host: Host, **fields: object) -> None:
    if not Host.objects.in_fleet().filter(pk=host.pk).update(**fields):
        raise NotFound("host")
    host.refresh_from_db()
