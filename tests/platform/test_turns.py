"""A burst of one caller's requests takes only a few of the web server's threads."""

import asyncio
import threading

import httpx

from podbay.accounts import tokens
from podbay.web import asgi, fair_shares
from workspaces.quotas import allowances


def test_a_burst_waits_its_turn_while_others_are_served(threaded_world, monkeypatch):
    greedy, modest = (tokens.issue(threaded_world.user(name), "test")[1] for name in ("greedy", "modest"))
    entered, go_on, allowance_of = [], threading.Event(), allowances.user_allowance

    def slow_for_greedy(user):
        if user.username == "greedy":
            entered.append(user)
            go_on.wait(120)
        return allowance_of(user)

    monkeypatch.setattr(allowances, "user_allowance", slow_for_greedy)

    async def burst():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(asgi.application)) as client:

            def ask(token):
                return client.get("http://testserver/api/v1/me", headers={"Authorization": f"Bearer {token}"})

            waiting = asyncio.gather(*(ask(greedy) for _ in range(30)))
            while len(entered) < fair_shares.REQUESTS_AT_ONCE:
                assert not waiting.done()
                await asyncio.sleep(0.01)
            others = [await ask(modest) for _ in range(5)]
            at_once = len(entered)
            go_on.set()
            return at_once, others + await waiting

    at_once, answers = asyncio.run(burst())
    assert at_once == fair_shares.REQUESTS_AT_ONCE
    assert {answer.status_code for answer in answers} == {200}
