"""Comparing a host's report on one session with what is stored, and storing the difference."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import F

from workspaces import plaintext, protocol
from workspaces.changes.failures import failure_logged
from workspaces.changes.locks import locked
from workspaces.jobs import results, workers
from workspaces.models import Allocation, Endpoint, Host, Sample, Session, State, Volume
from workspaces.protocol import EndReason, Phase, SessionReport
from workspaces.recipes.repository import MAX_REF_LENGTH
from workspaces.sessions import logs, samples
from workspaces.sessions.ending import begin_stop, end, requeue
from workspaces.sessions.kinds import RULES
from workspaces.sessions.states import change_state, update_session
from workspaces.storage import sizes

Stored = Any  # a named tuple of the columns below: model objects would cost more than the rest of a report
Fields = dict[str, object]

_OF_THE_SESSION = (
    "id kind state worker_id volume_id step out_of_memory_kills exit_code "
    "ready_at deadline time_limit_seconds"
)
_OF_THE_VOLUME = (
    "project_id storage_pool disk_bytes purged_at filled commit link ref open_path "
    "image_id image_version newer_image environment_files warnings"
)
_JOINED: dict[str, Any] = {
    **{name: F(f"volume__{name}") for name in _OF_THE_VOLUME.split()},
    "project_readings": F("volume__project__readings"),
    "unobservable": F("allocation__unobservable"),
    "ipus_attached": F("allocation__ipus_attached"),
    "sampled_at": samples.LAST_SAMPLED_AT,
}
_ORDERED = (
    Session.objects.filter(allocation__ordered=True)
    .order_by()
    .annotate(**_JOINED)
    .values_list(*_OF_THE_SESSION.split(), *_JOINED, named=True)
)
_STEPS = ["", *protocol.Step]


def known_sessions(host: Host) -> dict[UUID, Stored]:
    """Read the sessions that a host has been told of."""
    return {stored.id: stored for stored in _ORDERED.filter(allocation__host=host)}


def take_readings(reported: list[tuple[Stored, SessionReport]], now: datetime) -> None:
    """Store the logs, metrics, sizes and samples of a host's sessions, in a few queries for them all."""
    logs.append({seen.id: seen.log for stored, seen in reported if seen.log and not stored.purged_at})
    new_sizes, due = {}, []
    for stored, seen in reported:
        usage = seen.usage
        if seen.results and stored.worker_id:
            with failure_logged(f"Storing the metrics of session {seen.id}"):
                results.store(seen, seen.results)
        if usage.disk_bytes is not None and usage.disk_bytes != stored.disk_bytes:
            new_sizes[stored.volume_id] = usage.disk_bytes
        if usage.project and sizes.is_new_reading(
            stored.project_readings, stored.storage_pool, usage.project
        ):
            with failure_logged(f"Storing the size of project {stored.project_id}"):
                sizes.note_project(stored.project_id, stored.storage_pool, usage.project)
        if usage.ipus_attached != stored.ipus_attached:
            Allocation.objects.filter(pk=stored.id).update(
                ipus_attached=usage.ipus_attached, ipus_used_at=now
            )
        can_be_sampled = RULES[stored.kind].is_sampled and usage.memory_bytes is not None
        if can_be_sampled and samples.is_due(stored.state, stored.ready_at, stored.sampled_at, now):
            due.append(samples.of_usage(stored.id, usage, stored.disk_bytes, now))
    with failure_logged("Storing a report's sizes and samples"):
        sizes.note_volumes(new_sizes)
        Sample.objects.bulk_create(due)


def take_changes(host: Host, stored: Stored, seen: SessionReport) -> bool:
    """Store whatever else is new. Say whether the session changed state, so that the queue may move."""
    if not _has_changes(stored, seen):
        return False
    with locked(projects=[stored.project_id]):
        current = _ORDERED.filter(allocation__host=host, pk=seen.id)
        return any(_store_changes(each, seen) for each in current)


def _has_changes(stored: Stored, seen: SessionReport) -> bool:
    return (
        _changes_state(stored, seen)
        or stored.unobservable != (seen.phase is Phase.UNKNOWN)
        or bool(_session_changes(stored, seen) or _volume_changes(stored, seen))
    )


def _store_changes(stored: Stored, seen: SessionReport) -> bool:
    session = Session.objects.select_related("host", "allocation").get(pk=stored.id)
    if stored.unobservable != (seen.phase is Phase.UNKNOWN):
        Allocation.objects.filter(session=session).update(unobservable=not stored.unobservable)
    if fields := _volume_changes(stored, seen):
        Volume.objects.filter(pk=stored.volume_id).update(**fields)
    if fields := _session_changes(stored, seen):
        update_session(session, **fields)
    if not _changes_state(stored, seen):
        return False
    if seen.phase is Phase.READY:
        _take_ready(session, seen)
    elif seen.phase is Phase.STOPPING:
        begin_stop(session, seen.end_reason or EndReason.EXITED, seen.message)
    else:
        _take_gone(session, seen)
    return True


def _changes_state(stored: Stored, seen: SessionReport) -> bool:
    if seen.phase is Phase.READY:
        return stored.state == State.STARTING
    if seen.phase is Phase.STOPPING:
        # One that is being given back stays `starting` until it has gone, and then queues again.
        return stored.state != State.STOPPING and not seen.place_again
    return seen.phase is Phase.GONE


def _take_ready(session: Session, seen: SessionReport) -> None:
    if problem := _why_unusable(session, seen):
        begin_stop(session, EndReason.SETUP_FAILED, problem)
        return
    assert seen.ready_at
    granted = seen.ready_at + session.time_limit  # the host may not yet have heard that it was shortened
    fields: Fields = {"ready_at": seen.ready_at, "deadline": min(seen.deadline or granted, granted)}
    if session.rules.endpoint and seen.endpoint:
        address = seen.endpoint.model_dump(exclude={"sandbox"})
        Endpoint.objects.create(session=session, name=session.rules.endpoint, **address)
        if session.rules.serves_jupyter:
            fields["sandbox"] = seen.endpoint.sandbox
    else:
        workers.note_running(session)
        fields["output_offset"] = seen.output_offset
    change_state(session, State.RUNNING, actor=None, **fields)


def _why_unusable(session: Session, seen: SessionReport) -> str:
    endpoint = seen.endpoint
    if endpoint and not endpoint.certificate and not plaintext.is_loopback(endpoint.address):
        return "Its host's agent is too old to encrypt its traffic; ask an administrator to upgrade it."
    has_own_address = endpoint and not Session.objects.filter(sandbox=endpoint.sandbox).exists()
    if not seen.ready_at or (session.rules.endpoint and not has_own_address):
        return "Its host gave no usable address; tell an administrator."
    return ""


def _take_gone(session: Session, seen: SessionReport) -> None:
    if seen.place_again and session.state == State.STARTING:
        requeue(session, seen.message or "Its host could not start it.")
    else:
        end(session, seen.end_reason or EndReason.EXITED, seen.message)
    if session.worker_id:
        workers.note_outputs(session, seen.outputs)


def _session_changes(stored: Stored, seen: SessionReport) -> Fields:
    """Find the session's new fields. They only grow, so a report that arrives late takes nothing back."""
    fields: Fields = {
        "step": max(stored.step, seen.step or "", key=_STEPS.index),
        "out_of_memory_kills": max(stored.out_of_memory_kills, seen.usage.out_of_memory_kills),
    }
    if seen.exit_code is not None:
        fields["exit_code"] = seen.exit_code
    if stored.deadline and seen.deadline:
        granted_until = stored.ready_at + timedelta(seconds=stored.time_limit_seconds)
        fields["deadline"] = max(stored.deadline, min(seen.deadline, granted_until))
    return _differing(stored, fields)


def _volume_changes(stored: Stored, seen: SessionReport) -> Fields:
    fields: Fields = {}
    if seen.filled:
        fields["filled"] = True
    if seen.phase is Phase.GONE and seen.usage.disk_bytes is not None:  # no later report will have it
        fields["disk_bytes"] = seen.usage.disk_bytes
    if seen.commit:
        fields["commit"] = seen.commit
    if seen.filled and stored.link and seen.ref:
        fields |= {"link": "", "ref": seen.ref[:MAX_REF_LENGTH], "open_path": seen.path}
    # Only as it starts, and for the recipe's image: a later report must not undo an upgrade or a change.
    if seen.image == stored.image_id and stored.state == State.STARTING:
        fields |= {"image_version": seen.image_version, "newer_image": seen.newer_image}
    if seen.environment_files is not None:
        fields["environment_files"] = seen.environment_files
    if seen.warnings or (seen.phase is Phase.READY and RULES[stored.kind].installs_packages):
        fields["warnings"] = seen.warnings
    return _differing(stored, fields)


def _differing(stored: Stored, fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if getattr(stored, name) != value}
