"""Taking in a host's report. A host is believed only about its own sessions.

Logs, sizes and samples are written with no lock. Other changes, which most reports lack, lock one project.
"""

from datetime import datetime

from django.utils import timezone

from workspaces import protocol
from workspaces.changes.audit import record
from workspaces.changes.failures import failure_logged
from workspaces.changes.locks import locked
from workspaces.deployments import lifecycle
from workspaces.fleet import session_reports, storage_results
from workspaces.jobs import workers
from workspaces.models import Host, QueueEntry, Session
from workspaces.protocol import EndReason, Phase
from workspaces.sessions.ending import end
from workspaces.sessions.kinds import Kind
from workspaces.sessions.queue import advance_queue, update_entries

_KEPT_FACTS = {field.name for field in Host._meta.fields} & set(protocol.HostFacts.model_fields)


def take_report(host: Host, report: protocol.Report) -> None:
    """Bring the database up to date with all that a host has seen."""
    now = timezone.now()
    queue_may_move = _take_facts(host, report, now)
    known = session_reports.known_sessions(host)
    reported = [(known[seen.id], seen) for seen in report.sessions if seen.id in known]
    session_reports.take_readings(reported, now)  # first, as a session that has ended takes no more
    changed = []
    for stored, seen in reported:
        with failure_logged(f"Taking in the report on session {seen.id}"):
            if session_reports.take_changes(host, stored, seen):
                changed.append(stored)
    if served := [stored.volume_id for stored in changed if stored.kind == Kind.DEPLOYMENT]:
        lifecycle.advance(served)
    for check in report.checks:
        queue_may_move |= _take_check(host, check)
    for task in report.storage_tasks:
        with failure_logged(f"Taking in the report on storage task {task.id}"):
            storage_results.finish(host, task)
    if any(seen.phase is Phase.GONE and stored.worker_id for stored, seen in reported):
        workers.advance()
    if _release_forgotten(host, report) or queue_may_move or changed:
        advance_queue()


def _take_facts(host: Host, report: protocol.Report, now: datetime) -> bool:
    """Store what the host says of itself. Say whether that changes what can be placed there."""
    before, was_silent, notices = host.capacity(now), host.is_silent(now), host.notices
    facts = report.facts.model_dump(include=_KEPT_FACTS)
    fields = {name: value for name, value in facts.items() if getattr(host, name) != value}
    fields |= {"seen_at": now, "clock_skew_seconds": (report.sent_at - now).total_seconds()}
    Host.objects.filter(pk=host.pk).update(**fields)
    for name, value in fields.items():
        setattr(host, name, value)
    if was_silent:
        record("host.connected", host=host)
    if set(host.faulty_ipus) - before.faulty_ipus:
        record("host.ipus_withdrawn", host=host, ipus=host.faulty_ipus)
    for notice in set(host.notices) - set(notices):
        record("host.notice", host=host, message=notice)
    return host.capacity(now) != before


def _take_check(host: Host, check: protocol.CheckReport) -> bool:
    """Note that a waiting session's repository was checked. Say whether that ended the session."""
    checked = Session.objects.filter(pk=check.session_id, queue_entry__checking_host=host)
    with locked(projects=checked.project_ids()):
        session = checked.first()
        if session and check.problem:
            end(session, EndReason.SETUP_FAILED, check.problem)
            return True
        if session:
            QueueEntry.objects.filter(session=session).update(source_checked=True, checking_host=None)
    return False


def _release_forgotten(host: Host, report: protocol.Report) -> int:
    """Let sessions that the host gave back be placed again, once it no longer reports on them."""
    reported = {seen.id for seen in report.sessions}
    leaving = QueueEntry.objects.filter(leaving_host=host)
    forgotten = set(leaving.values_list("pk", flat=True)) - reported
    return update_entries(leaving.filter(pk__in=forgotten), leaving_host=None) if forgotten else 0
