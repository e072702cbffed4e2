"""The gateway before a server that tells what it was sent. tests/e2e puts it before Jupyter."""

import asyncio
import gzip
import hashlib
import ssl
import threading
from contextlib import closing, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
import uvloop
import websocket
from aiohttp import web
from django.db import OperationalError

from podbay.accounts import tokens
from podbay.accounts.sign_in_link import link_for
from podbay.gateway.app import make_app
from podbay.settings.config import config
from tests.agent.control_plane import eventually
from tests.support.world import fresh
from workspaces.agent.channel.certificates import self_signed
from workspaces.models import Endpoint, Role, Workspace
from workspaces.projects import actions as projects
from workspaces.projects import members
from workspaces.sessions import actions as sessions

NAVIGATION = {"Sec-Fetch-Mode": "navigate"}


async def echo(request):
    if request.path.endswith("/socket"):
        socket = web.WebSocketResponse(protocols=["v1.kernel"], max_msg_size=0)
        await socket.prepare(request)
        async for message in socket:
            await socket.send_frame(
                message.data if isinstance(message.data, bytes) else message.data.encode(), message.type
            )
        return socket
    if request.path.endswith("/packed"):
        return web.Response(body=gzip.compress(b"x" * 999), headers={"Content-Encoding": "gzip"})
    if request.path.endswith("/unchanged"):
        return web.Response(status=304)
    if request.path.endswith("/cut"):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"half")
        request.transport.abort()
        return response
    digest = hashlib.sha256()
    async for chunk in request.content.iter_any():
        digest.update(chunk)
    told = {"target": request.raw_path, "headers": dict(request.headers), "body": digest.hexdigest()}
    return web.json_response(
        told, headers=[("Set-Cookie", cookie) for cookie in request.query.getall("cookie", [])]
    )


@pytest.fixture
def identity(request, tmp_path):
    """The sandbox's certificate and its server's side of TLS, unless a test asks for plain HTTP."""
    if getattr(request, "param", "tls") == "plain":
        return SimpleNamespace(certificate="", tls=None)
    certificate, key = self_signed("sandbox")
    (tmp_path / "tls.pem").write_bytes(certificate + key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "tls.pem")
    return SimpleNamespace(certificate=certificate.decode(), tls=tls)


both_ways = pytest.mark.parametrize("identity", ["tls", "plain"], indirect=True)


@pytest.fixture
def ports(monkeypatch, identity):
    monkeypatch.setattr("podbay.gateway.grants.RECHECK_SECONDS", 0.05)
    sandbox = web.Application()
    sandbox.router.add_route("*", "/{path:.*}", echo)
    loop, runners = (
        uvloop.new_event_loop(),
        [web.AppRunner(app, shutdown_timeout=0.1) for app in (make_app(), sandbox)],
    )
    for runner, tls in zip(runners, [None, identity.tls], strict=True):
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield [runner.addresses[0][1] for runner in runners]
    for runner in runners:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()


@pytest.fixture
def given(threaded_world, ports, identity, monkeypatch):
    world, origin = threaded_world, f"http://127.0.0.1:{ports[0]}"
    monkeypatch.setattr(config(), "gateway_url", origin)
    world.host()
    session = world.session(time_limit_seconds=600)
    world.settle()
    Endpoint.objects.update(port=ports[1], certificate=identity.certificate)
    session = fresh(session)
    row, token = tokens.issue(session.user, "test")
    with httpx.Client(base_url=f"{origin}/s/{session.sandbox}/", trust_env=False, verify=False) as http:
        http.cookies.set_cookie = http.cookies.extract_cookies = lambda *args: None
        yield SimpleNamespace(
            world=world,
            session=session,
            http=http,
            tls=identity.tls,
            token=token,
            token_row=row,
            bearer={"Authorization": f"Bearer {token}"},
        )


def enter(given, console=None):
    """Follow the Open link. Gives the ticket's address, and the headers of the browser that used it."""
    console = console or given.world.console(given.session.user)
    link = urlsplit(console.get(f"/workspaces/{given.session.volume_id}/open/")["Location"])
    target = given.http.base_url.copy_with(raw_path=f"{link.path}?{link.query}".encode())
    answer = given.http.get(target, headers={"Host": link.netloc, **NAVIGATION})
    assert answer.headers["Location"] == f"/s/{given.session.sandbox}/lab"
    assert "HttpOnly" in answer.headers["Set-Cookie"]
    return target, {"Host": link.netloc, "Cookie": answer.headers["Set-Cookie"].split(";")[0]}


def connect(given, headers, **options):
    address = str(given.http.base_url).replace("http", "ws", 1) + "socket"
    return websocket.create_connection(address, header=headers, timeout=30, http_no_proxy=["*"], **options)


@pytest.mark.parametrize("page", ["api/kernels", "podbay-gateway/session"])
def test_every_role(given, page):
    world = given.world
    secrets = {
        "owner": given.token,
        "none": "",
        "host": world.hosts[0].token,
        "jupyter's": given.session.endpoint("jupyter").token,
    }
    secrets |= {
        user.username: tokens.issue(user, "test")[1] for user in (world.user("stranger"), world.admin())
    }
    statuses = {
        who: given.http.get(page, headers={"Authorization": f"token {secret}".strip()}).status_code
        for who, secret in secrets.items()
    }
    assert statuses == {
        "owner": 200,
        "none": 401,
        "host": 401,
        "jupyter's": 401,
        "stranger": 404,
        "admin": 404,
    }


def test_podbays_credentials_stay_out_and_the_rest_arrives_unchanged(given):
    cookies = {"Cookie": "podbay8000_session=a; __Host-podbay_csrf=b; podbay_gateway=c; _xsrf=d"}
    told = given.http.get(
        f"a%40b/%2F%C3%A9?x=%20+&token={given.token}", headers=given.bearer | cookies
    ).json()
    assert told["target"] == f"/s/{given.session.sandbox}/a%40b/%2F%C3%A9?x=%20+"
    assert told["headers"]["Authorization"] == f"token {given.session.endpoint('jupyter').token}"
    assert told["headers"]["Cookie"] == "_xsrf=d"
    assert told["headers"]["Host"] == given.http.base_url.netloc.decode()
    assert fresh(given.session).claimed_at


def test_a_sandbox_cannot_set_podbays_cookies_or_a_whole_domains(given):
    cookies = [
        "podbay8000_session=x",
        "=podbay_gateway=x",
        "\u00a0podbay_csrf=x",
        "mine=1; Domain=example.org; Path=/",
    ]
    answer = given.http.get("x", params={"cookie": cookies}, headers=given.bearer)
    assert answer.headers.get_list("Set-Cookie") == ["mine=1; Path=/"]


def test_a_reply_to_a_token_in_the_address_cannot_act_as_a_page(given):
    answer = given.http.post("x", params={"token": given.token, "cookie": "a=1"}, headers=NAVIGATION)
    assert answer.headers["Content-Security-Policy"] == "sandbox"
    assert "Set-Cookie" not in answer.headers


@pytest.mark.parametrize("page", ["%2e%2e/other", "a/.%2E/b", "a%2f..%2fb", "a%5c..%5cb"])
def test_dot_segments_are_refused(given, page):
    assert given.http.get(page, headers=given.bearer).status_code == 400


@both_ways
def test_bodies_stream_through_untouched(given):
    body = bytes(range(256)) * 160_000
    assert (
        given.http.put("x", content=body, headers=given.bearer).json()["body"]
        == hashlib.sha256(body).hexdigest()
    )
    packed = given.http.get("packed", headers=given.bearer)
    assert (packed.headers["Content-Encoding"], packed.content) == ("gzip", b"x" * 999)
    with pytest.raises(httpx.TransportError):
        given.http.get("cut", headers=given.bearer)


def test_an_answer_with_no_body_keeps_its_length_or_its_lack_of_one(given):
    head = given.http.head("packed", headers=given.bearer)
    assert head.headers["Content-Length"] == str(len(gzip.compress(b"x" * 999)))
    unchanged = given.http.get("unchanged", headers=given.bearer)
    assert unchanged.status_code == 304 and "Content-Length" not in unchanged.headers


@both_ways
def test_a_socket_keeps_its_subprotocol_and_takes_large_messages(given):
    socket = connect(given, given.bearer, subprotocols=["other", "v1.kernel"], skip_utf8_validation=True)
    assert socket.getsubprotocol() == "v1.kernel"
    for message in ["é", bytes(6 * 2**20)]:
        socket.send(
            message, websocket.ABNF.OPCODE_TEXT if isinstance(message, str) else websocket.ABNF.OPCODE_BINARY
        )
        assert socket.recv() == message
    socket.close()


@pytest.mark.parametrize("domain", ["localhost", "none"])
def test_a_ticket_works_once_and_its_cookie_only_for_the_workspaces_own_pages(given, monkeypatch, domain):
    monkeypatch.setattr(config(), "workspace_domain", domain)
    ticket, browser = enter(given)
    assert (str(given.session.volume_id) in browser["Host"]) == (domain == "localhost")
    assert "Set-Cookie" not in given.http.get(ticket, headers={"Host": browser["Host"], **NAVIGATION}).headers

    def status(method, **headers):
        return given.http.request(
            method, "x", headers=browser | {k.replace("_", "-"): v for k, v in headers.items()}
        ).status_code

    own, other = f"http://{browser['Host']}", "http://other.localhost"
    assert status("GET") == status("POST", Origin=own) == 200
    assert status("GET", Sec_Fetch_Site="cross-site", Sec_Fetch_Mode="navigate") == 200
    assert status("POST") == status("POST", Origin=other) == status("GET", Origin="null") == 403
    assert status("GET", Sec_Fetch_Site="same-site", Sec_Fetch_Mode="no-cors") == 403
    assert status("GET", Host="other.localhost") == 401
    cookie = {"cookie": browser["Cookie"], "host": browser["Host"]}
    connect(given, {}, origin=own, **cookie).close()
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        connect(given, {}, origin=other, **cookie)


def test_a_browser_is_sent_to_the_console_even_with_a_token(given):
    for query in ["", f"?token={given.token}"]:
        location = given.http.get(f"lab/tree/a.ipynb{query}", headers=NAVIGATION).headers["Location"]
        assert location == f"{config().console_url}/enter/{given.session.sandbox}/?page=lab%2Ftree%2Fa.ipynb"


def test_an_editor_enters_anothers_session_only_while_it_is_shared(given):
    world, starter, editor = given.world, given.session.user, given.world.user("editor")
    team = projects.create("Team", actor=starter)
    members.set_member(team, "editor", Role.EDITOR, actor=starter)
    Workspace.objects.update(project=team)
    bearer = {"Authorization": f"Bearer {tokens.issue(editor, 'test')[1]}"}
    share, page = f"/sessions/{given.session.id}/share", f"/workspaces/{given.session.volume_id}/"

    assert given.http.get("api/kernels", headers=bearer).json()["code"] == "session_not_shared"
    assert world.console(editor).get(f"{page}open/")["Location"] == page
    assert b'id="open"' not in world.console(editor).get(page).content
    world.api(editor)("POST", share, expect=403)

    assert b"your home folder" in world.console(starter).get(f"{share}/").content
    world.console(starter).post(f"{share}/")
    enter(given, world.console(editor))
    with closing(connect(given, bearer)) as socket:
        assert world.api(starter)("DELETE", share)["shared"] is False
        with suppress(websocket.WebSocketConnectionClosedException):
            assert socket.recv() == ""


@pytest.mark.parametrize(
    "loss", ["token revoked", "user suspended", "signed out", "new password", "session ended"]
)
def test_an_open_socket_closes_when_its_right_is_lost(given, loss):
    user, console = given.session.user, given.world.console(given.session.user)
    if loss in ("signed out", "new password"):
        _, browser = enter(given, console)
        socket = connect(
            given, {}, origin=f"http://{browser['Host']}", cookie=browser["Cookie"], host=browser["Host"]
        )
        elsewhere = given.world.console(None)
        elsewhere.post(link_for(fresh(user)))
        if loss == "signed out":
            console.post("/accounts/logout/")
        else:
            elsewhere.post(
                "/accounts/password/choose/", dict.fromkeys(["password1", "password2"], "x y z 1 2 3")
            )
    else:
        socket = connect(given, given.bearer)
    if loss == "token revoked":
        tokens.revoke(given.token_row, actor=user)
    elif loss == "user suspended":
        type(user).objects.update(is_active=False)
    elif loss == "session ended":
        sessions.stop(given.session.workspace, actor=user)
        given.world.settle()
    try:
        assert socket.recv() == ""
    except websocket.WebSocketConnectionClosedException:
        assert not socket.connected


def test_those_who_are_in_stay_in_while_the_database_is_away(given, monkeypatch):
    socket, asked = connect(given, given.bearer), []

    def away(places):
        asked.append(places)
        raise OperationalError("away")

    monkeypatch.setattr("podbay.gateway.admission.sessions_at", away)
    eventually(lambda: len(asked) > 2, "a few checks")
    socket.send("still here")
    assert socket.recv() == "still here"
    assert given.http.get("x", headers=given.bearer).status_code == 200
    assert given.http.get("x", headers={"Authorization": "Bearer pbt_new"}).status_code == 503
    socket.close()


def test_a_sandbox_that_does_not_answer_is_a_clear_error(given):
    Endpoint.objects.update(port=1)
    assert given.http.get("x", headers=given.bearer).json()["code"] == "jupyter_unreachable"


def test_a_sandbox_cannot_pose_as_another_even_on_a_connection_that_is_open(given):
    assert given.http.get("x", headers=given.bearer).status_code == 200
    other = given.world.session()
    given.world.settle()
    other.endpoints.update(
        port=given.session.endpoint("jupyter").port, certificate=self_signed("sandbox")[0].decode()
    )
    given.http.base_url = given.http.base_url.join(f"/s/{fresh(other).sandbox}/")
    assert given.http.get("x", headers=given.bearer).json()["code"] == "jupyter_unreachable"
    with pytest.raises(websocket.WebSocketBadStatusException, match="502"):
        connect(given, given.bearer)


def test_a_sandbox_on_another_machine_is_not_used_without_tls(world):
    host, session = world.host(), world.session()
    host.sync(), host.obey()
    endpoint = host.seen[session.id].endpoint.model_copy(update={"address": "192.0.2.7"})
    host.see(session.id, endpoint=endpoint)
    world.settle()
    assert (fresh(session).state, fresh(session).sandbox) == ("failed", None)
    assert "upgrade it" in fresh(session).message


def test_one_persons_sockets_are_bounded_across_their_tokens(given, monkeypatch):
    monkeypatch.setattr(config(), "max_connections_per_user", 3)
    sockets = [connect(given, given.bearer) for _ in range(3)]
    second = {"Authorization": f"Bearer {tokens.issue(given.session.user, 'second')[1]}"}
    assert given.http.get("api", headers=second).json()["code"] == "too_many_connections"
    sockets.pop().shutdown()
    eventually(lambda: given.http.get("api", headers=second).is_success, "the socket to be given back")
    for socket in sockets:
        socket.shutdown()
