"""Generated requests to every route of the API. The hosts start nothing, so no address is ever fetched."""

import re

import hypothesis
import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from hypothesis import strategies as st

from podbay.accounts import tokens
from tests.support.jobs import ipujob, submit
from tests.support.lock_order import rolled_back
from workspaces.catalog import gallery
from workspaces.projects import actions as projects
from workspaces.sessions import actions as sessions
from workspaces.storage import moves, trash


@pytest.fixture
def fleet(threaded_world):
    """An administrator's token, and names that exist, by the part of a path that comes before them."""
    world = threaded_world
    admin = world.admin()
    world.host("old")
    stopped, moving, running, deleted = (world.workspace(admin, machine_type="IPUx1") for _ in range(4))
    job = submit(ipujob(), actor=admin)
    world.settle()
    world.end_workers(0)
    trash.delete(deleted, actor=admin)
    for workspace in (stopped, moving):
        sessions.stop(workspace, actor=admin)
    world.settle()
    world.host("new")
    token, secret = tokens.issue(admin, "generated requests")
    tokens.authenticate(secret)  # notes its use now, or a stream's thread would wait for the lock to do so
    return secret, {
        "workspaces": [stopped.id, moving.id, running.id],
        "sessions": [stopped.sessions.get().id, running.sessions.get().id],
        "moves": [moves.move(moving, "new", actor=admin).id],
        "projects": [admin.personal_project.id, projects.create("Shared", actor=admin).id],
        "jobs": [job.id],
        "trash": [deleted.id],
        "gallery": [gallery.add("Examples", "o/r", actor=admin).slug],
        "users": [admin.id, world.user().id],
        "tokens": [token.id],
        "hosts": ["old", "new"],
        "machine-types": ["CPU", "IPUx4"],
        "images": ["poplar"],
    }


@pytest.fixture
def schema(fleet, monkeypatch):
    django, (secret, _) = get_wsgi_application(), fleet

    def signed_in(environ, respond):
        """Some generated requests drop the token, and would get no further than a 401."""
        return django({**environ, "HTTP_AUTHORIZATION": f"Bearer {secret}"}, respond)

    monkeypatch.setattr("podbay.streams.session_events.CONFIRMATION_SECONDS", 0)
    monkeypatch.setattr("podbay.streams.archives.WAIT_SECONDS", 0)
    signals = (request_started, request_finished)
    for signal in signals:  # the connection must last, for its transaction to be rolled back
        signal.disconnect(close_old_connections)
    yield schemathesis.openapi.from_wsgi("/api/v1/openapi.json", signed_in)
    for signal in signals:
        signal.connect(close_old_connections)


def try_out(operation, fleet, examples):
    """Each request is rolled back, so none can revoke the token or remove what the next one needs."""
    _, names = fleet
    existing = names.get(operation.path.partition("/{")[0].rpartition("/")[2], [])
    if operation.path.endswith("/events"):
        existing = existing[:1]  # a live session's stream has no end
    statuses = set()

    @hypothesis.settings(
        max_examples=examples, suppress_health_check=list(hypothesis.HealthCheck), phases=["generate"]
    )
    @hypothesis.given(
        st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]),
        st.sampled_from([*existing, None]),
    )
    def send(case, name):
        if name is not None and (first := re.search(r"\{(\w+)\}", operation.path)):
            case.path_parameters = {**case.path_parameters, first[1]: str(name), "n": 0, "username": "admin"}
        with rolled_back():
            response = case.call()
        assert response.status_code < 500, response.text
        statuses.add(response.status_code)

    send()
    return statuses


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.parametrize("examples", [4, pytest.param(30, marks=pytest.mark.full)])
def test_no_request_gets_a_500(fleet, schema, examples):
    operations = [result.ok() for result in schema.get_all_operations()]
    statuses = {operation.label: try_out(operation, fleet, examples) for operation in operations}
    assert [label for label, seen in statuses.items() if 401 in seen] == []
    assert sum(min(seen) < 300 for seen in statuses.values()) > 0.7 * len(operations)
