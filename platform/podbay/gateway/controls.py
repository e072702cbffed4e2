"""What the buttons inside JupyterLab call, below `<base>/podbay-gateway/`."""

from aiohttp import web
from pydantic import ValidationError

from podbay.accounts import daily_changes
from podbay.api.schemas.sessions import Extension
from podbay.api.serializers import SessionOut
from podbay.gateway.admission import Grant
from podbay.streams import session_events
from podbay.web import links
from podbay.web.database import query
from workspaces.errors import Invalid, NotFound
from workspaces.models import Session, State
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions


async def handle(request: web.Request, route: str, grant: Grant) -> web.Response:
    """Do what a button asks, and answer with the session as it then stands."""
    session, user = grant.session, grant.user
    if request.method == "POST":
        await query(daily_changes.check_request, user, request.method, request.path)
    match request.method, route:
        case "GET", "session":
            pass
        case "POST", "extend":
            await query(extensions.extend, session, await _seconds_in(request), actor=user)
            await session_events.extension_confirmed(session.id)
        case "POST", "switch":
            await query(lambda: sessions.switch(session.workspace, actor=user))
        case "POST", "stop":
            await query(sessions.stop_session, session, actor=user)
        case _:
            raise NotFound("route")
    return web.json_response(await query(_describe, session), headers={"Cache-Control": "no-store"})


async def _seconds_in(request: web.Request) -> int:
    try:
        return Extension.model_validate_json(await request.read()).seconds
    except ValidationError:
        raise Invalid(
            "invalid_request", "The body gives no whole seconds.", 'Send {"seconds": 3600}.'
        ) from None


def _describe(known: Session) -> dict[str, object]:
    session = Session.objects.with_details().select_related("volume__project").get(pk=known.pk)
    queued = Session.objects.with_details().filter(volume=session.volume, state=State.QUEUED).first()
    most, why = extensions.room_to_extend(session)
    return {
        "workspace": {
            "name": session.volume.name,
            "console_url": links.workspace_page(session.volume_id),
        },
        "session": SessionOut.from_orm(session).model_dump(mode="json"),
        "queued": SessionOut.from_orm(queued).model_dump(mode="json") if queued else None,
        "extension": {
            "seconds": min(most, extensions.USUAL_EXTENSION_SECONDS),
            "most_seconds": most,
            "limit": why,
        },
    }
