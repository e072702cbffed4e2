"""Follow a session as it changes, for the console and the API alike."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from uuid import UUID

from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpRequest, StreamingHttpResponse

from podbay.accounts.models import User
from podbay.api.serializers import SessionOut
from podbay.web.database import before_a_long_wait, poll, query
from workspaces.access import permissions
from workspaces.changes import notifications
from workspaces.models import Role, Session
from workspaces.sessions.extensions import is_confirmed

LOOK_AGAIN_SECONDS = 2
CONFIRMATION_SECONDS = 8


def event_stream(
    request: HttpRequest, session: Session, who: Callable[[], User | None]
) -> StreamingHttpResponse:
    """`log` events carry new text, and `session` events the whole session. It closes when that has ended.

    `who` is asked again at each look, and gives None once the caller is shut out.
    """
    project_id = session.workspace.project_id

    def still_allowed() -> bool:
        user = who()
        return user is not None and permissions.may(user, project_id, Role.VIEWER)

    resumed = request.headers.get("Last-Event-ID", "")
    offset = int(resumed) if resumed.isascii() and resumed.isdigit() and len(resumed) < 10 else 0
    before_a_long_wait()
    return StreamingHttpResponse(
        _events(session.id, offset, still_allowed),
        content_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )


async def extension_confirmed(session_id: UUID) -> Session:
    """The session once its host has moved the deadline, or as it stands if that takes too long."""
    with notifications.listener.follow(session_id) as changed, suppress(TimeoutError):
        async with asyncio.timeout(CONFIRMATION_SECONDS):
            while not is_confirmed(await query(_load, session_id)):
                await _pause(changed, 0.25)
    return await query(_load, session_id)


async def _events(session_id: UUID, offset: int, still_allowed: Callable[[], bool]) -> AsyncIterator[str]:
    def look() -> tuple[Session, str] | None:
        if not still_allowed():
            return None
        session = _load(session_id)
        return session, session.log_text(offset) if session.log_length > offset else ""

    told = None
    with notifications.listener.follow(session_id) as changed:
        seen = await query(look)  # a new stream does not wait behind the caller's others
        while seen:
            session, text = seen
            if text:
                offset += len(text)
                yield f"id: {offset}\n{_event('log', {'text': text})}"
            elif session.log_length < offset:  # placed again, with a new log
                offset = 0
            latest = _event("session", SessionOut.from_orm(session).model_dump())
            yield latest if latest != told else ":\n\n"
            told = latest
            if session.has_ended:
                return
            await _pause(changed, LOOK_AGAIN_SECONDS)
            seen = await poll(look)


async def _pause(changed: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(changed.wait(), seconds)
    changed.clear()


def _load(session_id: UUID) -> Session:
    return Session.objects.select_related("host", "user").get(pk=session_id)


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(data, cls=DjangoJSONEncoder)}\n\n"
