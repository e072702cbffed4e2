"""A burst of one caller's requests, or of hosts' reports, takes only a few of the web server's threads."""

import asyncio
import threading

import httpx
import pytest

from podbay.accounts import tokens
from podbay.hostlink import views
from podbay.web import asgi, fair_shares
from workspaces import protocol
from workspaces.errors import Invalid
from workspaces.fleet import hosts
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


def test_a_fleets_reports_wait_their_turn_while_people_are_served(threaded_world, monkeypatch):
    person = tokens.issue(threaded_world.user(), "test")[1]
    fleet = [hosts.add(f"pod{n}", actor=None)[1] for n in range(12)]
    entered, go_on = [], threading.Event()

    def slow(body):
        entered.append(body)
        go_on.wait(120)
        raise Invalid("bad_report", "It was only counted.", "Send another.")

    monkeypatch.setattr(views, "_read_report", slow)

    async def burst():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(asgi.application)) as client:

            def ask(method, path, token):
                headers = {"Authorization": f"Bearer {token}"}
                return client.request(method, f"http://testserver{path}", headers=headers)

            waiting = asyncio.gather(*(ask("POST", protocol.SYNC_PATH, token) for token in fleet))
            while len(entered) < fair_shares.REPORTS_AT_ONCE:
                assert not waiting.done()
                await asyncio.sleep(0.01)
            answers = [await ask("GET", "/api/v1/me", person) for _ in range(5)]
            at_once = len(entered)
            go_on.set()
            await waiting
            return at_once, answers

    at_once, answers = asyncio.run(burst())
    assert (at_once, len(entered)) == (fair_shares.REPORTS_AT_ONCE, len(fleet))
    assert {answer.status_code for answer in answers} == {200}


@pytest.mark.parametrize(("seconds", "must_wait"), [(120, True), (0.01, False)])
def test_a_report_gives_way_to_a_person_but_not_for_ever(monkeypatch, seconds, must_wait):
    monkeypatch.setattr(fair_shares, "REPORT_GIVES_WAY_SECONDS", seconds)

    async def report_during_a_request():
        person = fair_shares.Turn(fair_shares.Share())
        await person.take()
        report = asyncio.create_task(fair_shares.Turn(fair_shares.Share(), is_report=True).take())
        _, waiting = await asyncio.wait([report], timeout=0.1 if must_wait else 60)
        person.give_back()
        await asyncio.wait_for(report, 60)
        return bool(waiting)

    assert asyncio.run(report_during_a_request()) == must_wait
