"""Routes for one session of a workspace."""

from asgiref.sync import async_to_sync
from django.db.models import QuerySet
from django.http import HttpResponse, StreamingHttpResponse
from ninja import Router
from ninja.pagination import paginate

from podbay.api import idempotency
from podbay.api.auth import Request, token_of
from podbay.api.conventions import Pages, answers_with, find
from podbay.api.schemas.sessions import Extension, ReadingOut
from podbay.api.serializers import SessionOut
from podbay.streams import session_events
from podbay.streams.watching import Viewer
from podbay.web.database import before_a_long_wait
from workspaces.models import Session, Workspace
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions, samples
from workspaces.wording import WHAT_SHARING_EXPOSES

router = Router(tags=["Sessions"])


def _mine(request: Request) -> QuerySet[Session]:
    return Session.objects.visible_to(request.auth).with_details()


def _one(request: Request, id: str) -> Session:
    return find(_mine(request), id, "session")


@router.get("/workspaces/{id}/sessions", response=list[SessionOut])
@paginate(Pages)
def list_sessions(request: Request, id: str) -> QuerySet[Session]:
    return _mine(request).filter(volume=find(Workspace.objects.visible_to(request.auth), id, "workspace"))


@router.get("/sessions/{id}", response=SessionOut)
def get_session(request: Request, id: str) -> Session:
    return _one(request, id)


@router.get("/sessions/{id}/logs", openapi_extra=answers_with("text/plain"))
def get_log(request: Request, id: str) -> HttpResponse:
    return HttpResponse(_one(request, id).log_text(), content_type="text/plain; charset=utf-8")


@router.get("/sessions/{id}/usage", response=list[ReadingOut])
@paginate(Pages)
def list_readings(request: Request, id: str) -> list[samples.Reading]:
    """List what a session was using, oldest first."""
    return samples.readings(_one(request, id))


@router.get("/sessions/{id}/events", openapi_extra=answers_with("text/event-stream"))
def follow_session(request: Request, id: str) -> StreamingHttpResponse:
    """Server-sent events, until the session has ended.

    A `session` event holds the session, at first and whenever it changes. A `log` event holds `text`, the
    next part of its log. `Last-Event-ID` resumes the log.
    """
    session = _one(request, id)
    viewer = Viewer.of(request.auth, session.volume, token_of(request))
    return session_events.event_stream(request, session, viewer)


@router.post("/sessions/{id}/extend", response=SessionOut, openapi_extra=idempotency.DOCUMENTED)
def extend_session(request: Request, id: str, body: Extension) -> Session:
    """Add time, and wait a few seconds for the host to confirm the new `deadline`."""
    session = _one(request, id)
    idempotency.once(request, lambda: extensions.extend(session, body.seconds, actor=request.auth).id)
    before_a_long_wait()
    return async_to_sync(session_events.extension_confirmed)(session.id)


@router.post("/sessions/{id}/stop", response=SessionOut)
def stop_session(request: Request, id: str) -> Session:
    """Stop this session alone, where a workspace has two."""
    sessions.stop_session(_one(request, id), actor=request.auth)
    return _one(request, id)


@router.post(
    "/sessions/{id}/share", response=SessionOut, description=f"For its starter. {WHAT_SHARING_EXPOSES}"
)
def share_session(request: Request, id: str) -> Session:
    sessions.set_shared(_one(request, id), True, actor=request.auth)
    return _one(request, id)


@router.delete("/sessions/{id}/share", response=SessionOut)
def stop_sharing_session(request: Request, id: str) -> Session:
    """Others' connections to it close within seconds."""
    sessions.set_shared(_one(request, id), False, actor=request.auth)
    return _one(request, id)
