"""What the gateway and the event streams read in each round does not grow with how many are open."""

import asyncio

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from podbay.accounts import tokens
from podbay.gateway.admission import Caller, Grant, decide
from podbay.streams.watching import Viewer, Watcher
from tests.support.world import fresh
from workspaces.models import Session

PEOPLE = 8


def start_sessions(world):
    """Give a running session for each of several people, with that person's token."""
    world.host()
    started = [world.session(world.user(f"user{n}"), machine_type="IPUx1") for n in range(PEOPLE)]
    world.settle()
    return {fresh(session): tokens.issue(session.user, "test")[1] for session in started}


def test_the_gateway_rechecks_many_sockets_in_as_many_queries_as_one(world):
    callers = [Caller(session.sandbox, token) for session, token in start_sessions(world).items()]
    decide(callers)  # the first visit also takes up each turn

    counts = []
    for some in (callers[:1], callers):
        with CaptureQueriesContext(connection) as queries:
            assert all(isinstance(decision, Grant) for decision in decide(some).values())
        counts.append(len(queries))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("loses", ["token", "account"])
def test_one_look_serves_all_streams_and_ends_only_that_of_somebody_who_lost_their_right(
    threaded_world, loses
):
    started = start_sessions(threaded_world)
    viewers = {
        each.id: Viewer(each.user_id, each.volume.project_id, token) for each, token in started.items()
    }
    outcast, looks = next(iter(started)), []

    def messages(ids):
        return dict(Session.objects.filter(pk__in=ids).values_list("id", "message"))

    def fingerprints(ids):
        looks.append(len(ids))
        return messages(ids)

    def change():
        if loses == "token":
            tokens.revoke(outcast.user.tokens.get(), actor=outcast.user)
        else:
            type(outcast.user).objects.filter(pk=outcast.user_id).update(is_active=False)
        Session.objects.update(message="changed")
        connection.close()

    async def follow():
        watcher = Watcher(fingerprints, messages, seconds=0.05)
        streams = [watcher.follow(id, viewer) for id, viewer in viewers.items()]
        assert await asyncio.gather(*map(anext, streams)) == [""] * PEOPLE
        await asyncio.to_thread(change)
        others = await asyncio.gather(*map(anext, streams[1:]))
        return [each async for each in streams[0]], others

    assert asyncio.run(follow()) == ([], ["changed"] * (PEOPLE - 1))
    assert set(looks) == {PEOPLE}
