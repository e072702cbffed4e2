"""One person's script holds as much of a real Podbay as it can, and others are still served."""

import http.client
import json
import select
import sys
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import psutil
import pytest

from podbay.services import open_files
from podbay.web import fair_shares
from tests.agent.control_plane import eventually
from tests.agent.harness import PLAIN
from tests.support.installation import SessionJupyter, running_podbay

MOST = 1020
USUAL_SOFT_LIMIT = ["prlimit", "--nofile=1024:", sys.executable, "-P", "-m", "podbay"]


@pytest.fixture(scope="module")
def podbay():
    open_files.raise_limit()  # for the test's own ends of the connections
    with running_podbay(PLAIN, command=USUAL_SOFT_LIMIT, PODBAY_MAX_CONNECTIONS_PER_USER=str(MOST)) as podbay:
        podbay.session = podbay.api.session_in(
            podbay.api.create(machine_type="IPUx1"), "running", seconds=1100
        )
        podbay.jupyter = SessionJupyter(podbay.session["url"], podbay.api.token)
        podbay.neighbour = podbay.sign_up("neighbour")
        yield podbay


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack


def connect(held, url):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    connection.connect()
    return held.enter_context(closing(connection))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def log_of(podbay, service):
    return (podbay.data / f"logs/{service}.log").read_text()


def test_every_service_raises_its_limit_on_open_files(podbay):
    for name in ("redis", "web", "gateway", "host"):
        soft, hard = podbay.service(name).rlimit(psutil.RLIMIT_NOFILE)
        assert soft >= min(hard, open_files.ENOUGH) > 1024, name


def test_a_gateway_carries_600_websockets(podbay, held):
    for _ in range(600):
        held.callback(podbay.jupyter.socket("api/events/subscribe").shutdown)
    assert podbay.jupyter.run("print(6 * 7)") == "42"


@pytest.mark.full
def test_a_script_follows_a_thousand_streams_and_past_the_bound_only_it_is_refused(podbay, held):
    second_token = podbay.api("POST", "/tokens", {"name": "second"})["token"]

    def follow(token):
        connection = connect(held, podbay.url)
        connection.request("GET", f"/api/v1/sessions/{podbay.session['id']}/events", headers=bearer(token))
        return held.enter_context(connection.getresponse())

    streams = [follow(podbay.api.token) for _ in range(MOST)]
    for stream in streams:
        assert b"event: session\n" in stream
    refused = follow(second_token)
    assert (refused.status, json.load(refused)["code"]) == (429, "too_many_connections")
    assert "PODBAY_MAX_CONNECTIONS_PER_USER" in log_of(podbay, "web")
    assert podbay.neighbour("GET", "/me")["username"] == "neighbour"
    held.close()
    eventually(lambda: podbay.api.http.get("/me").is_success, "the connections to be given back")


def test_bodies_that_are_never_finished_are_bounded_together(podbay, held):
    piece = bytes(7 * 2**20)

    def unfinished():
        connection = connect(held, podbay.url)
        headers = bearer(podbay.api.token) | {"Content-Length": len(piece) + 1}
        connection.request("POST", "/api/v1/workspaces", piece, headers)
        return connection.sock

    def code_for(api):
        return api.http.post("/workspaces", content=bytes(2 * 2**20)).json()["code"]

    def one_more_is_refused():
        # The request can overtake a body that is still on its way, which is then refused in its place.
        answered, _, _ = select.select(bodies, [], [], 0)
        bodies[:] = [unfinished() if body in answered else body for body in bodies]
        return code_for(podbay.api) == "too_much_at_once"

    bodies = [unfinished() for _ in range(fair_shares.MAX_BODY_BYTES // len(piece))]
    eventually(one_more_is_refused, "a refusal")
    assert code_for(podbay.neighbour) == "invalid_json"
    assert podbay.api("GET", "/me")["username"] == "admin"
    held.close()
    eventually(lambda: code_for(podbay.api) == "invalid_json", "the bytes to be given back")


@pytest.mark.parametrize("service", ["web", "gateway"])
def test_a_service_says_when_it_reaches_its_limit_and_then_recovers(podbay, held, service):
    process, url = podbay.service(service), podbay.url if service == "web" else podbay.session["url"]
    limits = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (100, limits[1]))
    try:
        for _ in range(100):
            with suppress(ConnectionError):
                connect(held, url)
        eventually(lambda: "at its limit of 100 open files" in log_of(podbay, service), "the log to say so")
    finally:
        process.rlimit(psutil.RLIMIT_NOFILE, limits)
    assert podbay.jupyter.http.get("api/status").is_success
