"""The Admin section in Chromium. With PODBAY_TEST_SCREENSHOTS set to a folder, it leaves pictures there."""

import datetime as dt
import os
import re
from pathlib import Path

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from podbay.accounts import people
from podbay.accounts.models import User
from podbay.accounts.sign_in_link import link_for
from podbay.console.admin.pages import TABS
from workspaces.models import Session
from workspaces.policy import policy
from workspaces.sessions import actions as sessions

pytestmark = pytest.mark.full


@pytest.fixture(scope="module", autouse=True)
def orm_beside_playwright():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield


@pytest.fixture
def world(threaded_world, live_server, page, configure, monkeypatch):
    """A fleet in use, and its administrator signed in."""
    world = threaded_world
    monkeypatch.setattr(policy, "host_silence_seconds", 3600)
    configure(console_url=live_server.url)
    world.host(faulty_ipus=[15], notices=["IPU 15 failed its probe, and was withdrawn."])
    for days in (1, 2, 5, 9, 10, 20):
        start = timezone.now() - dt.timedelta(days=days)
        sessions.stop_session(past := world.session(name=f"Run {days}"), actor=world.user())
        Session.objects.filter(pk=past.pk).update(
            ready_at=start, ended_at=start + dt.timedelta(hours=days % 7)
        )
    world.session(name="BERT fine-tuning")
    world.session(world.user("a-student-with-a-very-long-username"), machine_type="IPUx1")
    world.host("pod4", ipus=4)
    world.settle()
    people.register(User(username="newcomer", email="newcomer@example.org"), needs_approval=True)
    page.goto(link_for(world.admin()))
    page.get_by_role("button", name="Sign in as admin").click()
    page.get_by_role("link", name="Admin").click()
    return world


def photograph(page, name):
    if folder := os.environ.get("PODBAY_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"admin-{name}.png", full_page=True)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_every_tab_fits_the_screen(world, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 740})
    page.emulate_media(color_scheme=scheme)
    tabs = page.get_by_role("navigation", name="Administration")
    for name, title in TABS.items():
        tabs.get_by_role("link", name=title).click()
        expect(tabs.locator("[aria-current]")).to_have_text(title)
        photograph(page, f"{name}-{scheme}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, title


def test_the_pod_is_live_and_a_session_is_stopped_by_keyboard(world, page):
    page.get_by_role("link", name="Hosts").click()
    holder = page.get_by_role("link", name="latecomer").first
    expect(holder).to_be_hidden()
    session = world.session(world.user("latecomer"))
    holder.press("Enter")
    page.get_by_role("link", name="Stop", exact=True).press("Enter")

    reason = page.get_by_label("Reason")
    expect(reason).to_be_focused()
    reason.fill("x" * 301)
    page.keyboard.press("Enter")
    expect(reason).to_have_accessible_description(re.compile("Use at most 300"))
    photograph(page, "form")
    reason.fill("a class needs the IPUs")
    page.keyboard.press("Enter")
    expect(page.get_by_text("An administrator stopped it: a class needs the IPUs")).to_be_visible()
    assert Session.objects.get(pk=session.pk).end_reason == "admin"

    page.get_by_role("link", name="latecomer").click()
    page.get_by_role("button", name="Make a sign-in link").click()
    expect(page.locator("#secret")).to_contain_text("/accounts/link/")
    photograph(page, "user")
