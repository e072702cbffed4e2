"""`/ssh/HOST`: a WebSocket that carries SSH, for the client's ProxyCommand."""

from http import HTTPStatus

from aiohttp import web

from podbay.accounts import tokens
from podbay.gateway.admission import Caller
from podbay.gateway.relay import relay
from podbay.gateway.resources import ADMISSION, CLIENT, CONNECTIONS
from podbay.gateway.ssh import logins
from podbay.web import problems
from podbay.web.database import query
from workspaces.errors import Invalid

PATH = "/ssh/"


async def handle(request: web.Request) -> web.StreamResponse:
    """Join the caller to the workspace's sshd, or refuse. After `queued` or `starting`, they ask again."""
    token = tokens.from_header(request.headers.get("Authorization", ""))
    if not (user := await query(tokens.authenticate, token)):
        raise problems.Unauthenticated
    tokens.require_write(user)
    if request.method != "GET" or request.headers.get("Upgrade", "").lower() != "websocket":
        raise Invalid("invalid_request", "This route is a WebSocket.", "Run podbay ssh-config, and use ssh.")
    with request.app[CONNECTIONS].counted(f"account {user.pk}"):
        host, insist = request.path.removeprefix(PATH), request.query.get("start") == "true"
        caller = Caller(await query(logins.find_sandbox, user, host, insist=insist), token)
        grant = await request.app[ADMISSION].admit(caller)
        await query(logins.note_login, grant)
        endpoint = logins.endpoint_of(grant)
        endpoint.headers["Host"] = request.host
        with request.app[ADMISSION].watched(caller):
            answer = await relay(
                request.app[CLIENT], request, grant.jupyter, endpoint.target, endpoint.headers
            )
    if answer.status != HTTPStatus.SWITCHING_PROTOCOLS:
        raise logins.sandbox_refusal(answer.status)
    return answer
