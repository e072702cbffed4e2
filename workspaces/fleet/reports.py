"""Take in what a host has seen. A host is believed only about its own sessions."""

import logging
from datetime import datetime

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from workspaces import plaintext, protocol
from workspaces.changes.audit import record
from workspaces.changes.locks import exclusive
from workspaces.fleet import storage_results
from workspaces.jobs import workers
from workspaces.models import Host, LogChunk, Project, Session, State, Workspace
from workspaces.protocol import EndReason, Phase
from workspaces.recipes.repository import MAX_REF_LENGTH
from workspaces.sessions import samples
from workspaces.sessions.ending import begin_stop, end, requeue
from workspaces.sessions.models import SessionQuerySet
from workspaces.sessions.queue import advance_queue
from workspaces.sessions.states import amend, change_state

log = logging.getLogger(__name__)

Fields = dict[str, object]
_KEPT_FACTS = {field.name for field in Host._meta.fields} & set(protocol.HostFacts.model_fields)
_STEPS = ["", *protocol.Step]


def take_report(host: Host, report: protocol.Report) -> None:
    """Most reports bring no news, and then take neither the lock nor more than one write."""
    room_changed = _take_facts(host, report, timezone.now())
    sessions = {each.id: each for each in _ordered_on(host)}
    for seen in report.sessions:
        if (session := sessions.get(seen.id)) and _is_news(session, seen):
            try:
                _take_session(host, seen)
            except (OperationalError, InterfaceError):
                raise
            except Exception:  # one bad record must not cut the host's other sessions off
                log.exception("The report on session %s could not be taken in", seen.id)
    for check in report.checks:
        _take_check(host, check)
    for chore in report.chores:
        storage_results.finish(host, chore)
    samples.take([(sessions[seen.id], seen.usage) for seen in report.sessions if seen.id in sessions])
    forgotten = Session.objects.filter(leaving_host=host).exclude(
        pk__in=[seen.id for seen in report.sessions]
    )
    if (forgotten.exists() and forgotten.update(leaving_host=None)) or room_changed:
        advance_queue()


def _ordered_on(host: Host) -> SessionQuerySet:
    return (
        Session.objects.with_sandbox()
        .filter(host=host, ordered=True)
        .select_related("workspace__project")
        .order_by()
    )


def _take_facts(host: Host, report: protocol.Report, now: datetime) -> bool:
    before, silent, notices = host.as_machine(now), host.is_silent(now), host.notices
    fields = {
        **report.facts.model_dump(include=_KEPT_FACTS),
        "seen_at": now,
        "clock_skew_seconds": (report.sent_at - now).total_seconds(),
    }
    Host.objects.filter(pk=host.pk).update(**fields)
    for name, value in fields.items():
        setattr(host, name, value)
    if silent:
        record("host.connected", host=host)
    if set(host.faulty_ipus) - before.faulty_ipus:
        record("host.ipus_withdrawn", host=host, ipus=host.faulty_ipus)
    for notice in set(host.notices) - set(notices):
        record("host.notice", host=host, message=notice)
    return host.as_machine(now) != before


def _is_news(session: Session, seen: protocol.SessionReport) -> bool:
    return bool(
        _session_news(session, seen)
        or _workspace_news(session, seen)
        or _project_news(session, seen)
        or _new_log(session, seen)
        or seen.phase is Phase.GONE
        or (seen.phase is Phase.READY and session.state == State.STARTING)
        or (_is_stopping(seen) and session.state != State.STOPPING)
    )


def _is_stopping(seen: protocol.SessionReport) -> bool:
    """One that is being given back stays `starting` until it has gone, and then queues again."""
    return seen.phase is Phase.STOPPING and not seen.place_again


@exclusive()
def _take_session(host: Host, seen: protocol.SessionReport) -> None:
    session = _ordered_on(host).filter(pk=seen.id).first()
    if session is None:
        return
    fields = _session_news(session, seen)
    if text := _new_log(session, seen):
        fields["log_length"] = session.log_length + len(text)
        LogChunk.objects.create(session=session, end=session.log_length + len(text), text=text)
    if workspace_fields := _workspace_news(session, seen):
        Workspace.objects.filter(pk=session.workspace_id).update(**workspace_fields)
    if project_fields := _project_news(session, seen):
        Project.objects.filter(pk=session.workspace.project_id).update(**project_fields)
    if fields or workspace_fields:
        amend(session, **fields)

    if seen.phase is Phase.READY and session.state == State.STARTING:
        _take_ready(session, seen)
    elif _is_stopping(seen):
        begin_stop(session, seen.end_reason or EndReason.EXITED, seen.message)
    elif seen.phase is Phase.GONE:
        if seen.place_again and session.state == State.STARTING:
            requeue(session, seen.message or "Its host could not start it.")
        else:
            end(session, seen.end_reason or EndReason.EXITED, seen.message)
        if session.worker_id:
            workers.note_outputs(session, seen.outputs)
            workers.advance()
        advance_queue()


def _take_ready(session: Session, seen: protocol.SessionReport) -> None:
    endpoint = seen.endpoint
    if endpoint and not endpoint.certificate and not plaintext.is_loopback(endpoint.address):
        message = "Its host's agent is too old to encrypt its traffic; ask an administrator to upgrade it."
        begin_stop(session, EndReason.SETUP_FAILED, message)
        return
    fields: Fields = {}
    if session.worker_id:
        fields = {"output_offset": seen.output_offset}
    elif endpoint and not Session.objects.filter(sandbox=endpoint.sandbox).exists():
        fields = {"jupyter_token": endpoint.token, **endpoint.model_dump(exclude={"token"})}
    if not fields or not seen.ready_at:
        begin_stop(session, EndReason.SETUP_FAILED, "Its host gave no usable address; tell an administrator.")
        return
    granted = seen.ready_at + session.time_limit  # the host may not yet have heard that it was shortened
    deadline = min(seen.deadline or granted, granted)
    change_state(session, State.RUNNING, actor=None, ready_at=seen.ready_at, deadline=deadline, **fields)
    if session.worker_id:
        workers.note_running(session)
    advance_queue()  # its deadline is known now, and with it others' latest starts


def _session_news(session: Session, seen: protocol.SessionReport) -> Fields:
    """Steps, deadlines and counts only grow, so a report that arrives late takes nothing back."""
    fields: Fields = {
        "step": max(session.step, seen.step or "", key=_STEPS.index),
        "unobservable": seen.phase is Phase.UNKNOWN,
        "out_of_memory_kills": max(session.out_of_memory_kills, seen.usage.out_of_memory_kills),
    }
    if seen.exit_code is not None:
        fields["exit_code"] = seen.exit_code
    if session.deadline and session.granted_until and seen.deadline:
        fields["deadline"] = max(session.deadline, min(seen.deadline, session.granted_until))
    return _changed(session, fields)


def _workspace_news(session: Session, seen: protocol.SessionReport) -> Fields:
    fields: Fields = {}
    if seen.filled:
        fields["filled"] = True
    if seen.commit:
        fields["commit"] = seen.commit
    if seen.filled and session.workspace.link and seen.ref:
        fields |= {"link": "", "ref": seen.ref[:MAX_REF_LENGTH], "open_path": seen.path}
    # Only as it starts, and for the recipe's image: a later report must not undo an upgrade or a change.
    if seen.image == session.workspace.image_id and session.state == State.STARTING:
        fields |= {"image_version": seen.image_version, "newer_image": seen.newer_image}
    if seen.usage.disk_bytes is not None:
        fields["disk_bytes"] = seen.usage.disk_bytes
    if seen.warnings or (seen.phase is Phase.READY and not session.files_only):
        fields["warnings"] = seen.warnings
    return _changed(session.workspace, fields)


def _project_news(session: Session, seen: protocol.SessionReport) -> Fields:
    """Each of a project's sessions reports on its folder, and the latest reading in each pool counts."""
    project, pool, reading = session.workspace.project, session.workspace.storage_pool, seen.usage.project
    if reading is None:
        return {}
    if known := project.readings.get(pool):
        # One from the future was stamped by a clock that has been set right since.
        is_later = reading.at > known["at"] or known["at"] > timezone.now().timestamp()
        if not is_later or reading.model_dump() | {"at": known["at"]} == known:
            return {}
    readings = project.readings | {pool: reading.model_dump()}
    with_files = [name for name, each in readings.items() if each["has_files"]]
    return {
        "readings": readings,
        "disk_bytes": sum(each["disk_bytes"] for each in readings.values()),
        "storage_pool": project.storage_pool
        if project.storage_pool in with_files
        else min(with_files, default=""),
    }


def _changed(row: Session | Workspace, fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if getattr(row, name) != value}


def _new_log(session: Session, seen: protocol.SessionReport) -> str:
    if seen.log is None or session.workspace.purged_at:
        return ""
    room = protocol.MAX_LOG + protocol.MAX_LOG_CHUNK - session.log_length
    return seen.log.text[max(0, session.log_length - seen.log.offset) :][:room]


@exclusive()
def _take_check(host: Host, check: protocol.CheckReport) -> None:
    session = Session.objects.waiting().filter(pk=check.session_id, checking_host=host).first()
    if session is None:
        return
    amend(session, source_checked=True, checking_host=None)
    if check.problem:
        end(session, EndReason.SETUP_FAILED, check.problem)
        advance_queue()
