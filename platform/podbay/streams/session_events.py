"""Following a session as it changes, for the console and the API alike."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from uuid import UUID

from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpRequest, StreamingHttpResponse

from podbay.api.serializers import SessionOut
from podbay.streams.watching import Viewer, Watcher
from podbay.web.database import poll, query
from workspaces.models import Session
from workspaces.sessions.extensions import is_confirmed

CONFIRMATION_SECONDS = 8

# Whatever a follower is told of changes only together with one of these.
_FINGERPRINT = (
    "state step message shared host_id time_limit_seconds deadline out_of_memory_kills log_length "
    "queue_entry__position queue_entry__latest_start"
)


@dataclass(frozen=True)
class _Latest:
    session: Session
    event: str


def event_stream(request: HttpRequest, session: Session, viewer: Viewer) -> StreamingHttpResponse:
    """Stream `log` events with new text, and `session` events with the whole session, until it has ended."""
    resumed = request.headers.get("Last-Event-ID", "")
    offset = int(resumed) if resumed.isascii() and resumed.isdigit() and len(resumed) < 10 else 0
    return StreamingHttpResponse(
        _events(session.id, offset, viewer),
        content_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


async def extension_confirmed(session_id: UUID) -> Session:
    """Give the session once its host has moved the deadline, or as it stands if that takes too long."""
    with suppress(TimeoutError):
        async with (
            asyncio.timeout(CONFIRMATION_SECONDS),
            aclosing(_watcher.follow(session_id, None)) as updates,
        ):
            async for latest in updates:
                if latest and is_confirmed(latest.session):
                    return latest.session
    return (await query(_load, {session_id}))[session_id].session


async def _events(session_id: UUID, offset: int, viewer: Viewer) -> AsyncIterator[str]:
    last_event = ""
    async with aclosing(_watcher.follow(session_id, viewer)) as updates:
        async for latest in updates:
            if latest is None:
                yield ":\n\n"
                continue
            session = latest.session
            if session.log_length < offset:  # placed again, with a new log
                offset = 0
            if session.log_length > offset and (
                text := await poll(session.log_text, offset, session.log_length)
            ):
                offset += len(text)
                yield f"id: {offset}\n{_event('log', {'text': text})}"
            if latest.event != last_event:
                yield (last_event := latest.event)
            if session.has_ended:
                return


def _fingerprints(ids: set[UUID]) -> dict[UUID, object]:
    rows = Session.objects.filter(pk__in=ids).order_by().values_list("id", *_FINGERPRINT.split())
    return {row[0]: row for row in rows}


def _load(ids: set[UUID]) -> dict[UUID, _Latest]:
    return {
        session.id: _Latest(session, _event("session", SessionOut.from_orm(session).model_dump()))
        for session in Session.objects.with_details().filter(pk__in=ids).order_by()
    }


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(data, cls=DjangoJSONEncoder)}\n\n"


_watcher = Watcher(_fingerprints, _load, seconds=2, is_notified=True)
