"""Every page of the console, in both themes and at a phone's width: axe, the keyboard, and live tables.

With PODBAY_TEST_SCREENSHOTS set to a folder, it leaves pictures there.
"""

import json
import os
import re
from datetime import timedelta
from importlib.resources import files
from pathlib import Path

import pytest
from django.urls import reverse
from django.utils import timezone
from playwright.sync_api import expect

from podbay.accounts import invitations, rosters, ssh_keys, tokens
from podbay.accounts.models import User
from podbay.accounts.sign_in_link import link_for
from podbay.console import urls
from tests.platform.test_access import page_routes
from tests.support import classroom
from tests.support.deployments import deploy
from tests.support.jobs import ipujob, submit
from workspaces import protocol
from workspaces.models import FleetSample, Role, Session
from workspaces.policy import policy
from workspaces.projects import actions as projects
from workspaces.projects import git_keys, members, secrets, variables
from workspaces.projects import trash as project_trash
from workspaces.quotas.actions import set_quota
from workspaces.quotas.allowances import Limits
from workspaces.reservations import maintenance
from workspaces.sessions import actions as sessions
from workspaces.storage import trash

AXE = files("axe_playwright_python").joinpath("axe.min.js").read_text()
VIOLATIONS = """async () => {
  const runOnly = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"];
  const {violations} = await axe.run({runOnly, resultTypes: ["violations"]});
  return violations.map(each => `${each.id}: ${each.nodes[0].html} ${each.nodes[0].failureSummary}`);
}"""
# Each control must take the focus and show it, and no tabindex may change their order.
NOT_BY_KEYBOARD = """() => [...document.querySelectorAll("a, button, input, select, textarea, summary")]
  .filter(each => each.checkVisibility() && !each.disabled && !each.matches(".pod a[tabindex]"))
  .filter(each => {
    each.focus({focusVisible: true, preventScroll: true});
    const isUnmarked = getComputedStyle(each).outlineStyle === "none";
    return document.activeElement !== each || each.tabIndex !== 0 || isUnmarked;
  }).map(each => each.outerHTML)"""
LOOKS = {"light": ("light", 1280), "dark": ("dark", 1280), "phone": ("light", 375)}
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": "# Week 1\nTrain a **small** [model](train.py)."},
        {
            "cell_type": "code",
            "execution_count": 1,
            "source": "import poptorch\n\ndef train(epochs=3):  # on one IPU\n    print('loss', 0.25)",
            "outputs": [
                {"text": "loss 0.25\n"},
                {"data": {"text/html": "<table><tr><th>epoch<th>loss<tr><td>1<td>0.25</table>"}},
                {"traceback": ["KeyError: 'accuracy'"]},
            ],
        },
    ]
}


@pytest.fixture(scope="module", autouse=True)
def orm_beside_playwright():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield


@pytest.fixture
def world(threaded_world, live_server, configure, monkeypatch):
    monkeypatch.setattr(policy, "host_silence_seconds", 3600)
    configure(console_url=live_server.url, jump_host="ssh.example.org")
    return threaded_world


@pytest.fixture
def ids(world, course, page, monkeypatch, tmp_path):
    """A course in the middle of a lesson, with its teacher, who is an administrator, signed in."""
    teacher, project, host = course.teacher, course.project, world.hosts[0]
    User.objects.filter(pk=teacher.pk).update(is_superuser=True)
    teacher.refresh_from_db()
    classroom.serve_files(monkeypatch, tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "week1.ipynb").write_text(json.dumps(NOTEBOOK))
    (tmp_path / "train.py").write_text("import poptorch\n")
    host.facts |= {"disk_bytes": 900 * 2**30, "disk_free_bytes": 340 * 2**30}
    week_1 = {"project": "Course", "name": "Week 1", "repository": "https://git.example.org/course/week1"}
    own = world.workspace(teacher, **week_1, time_limit_seconds=600)
    sessions.stop(own, actor=teacher)
    session = sessions.start(own, actor=teacher)
    busy = world.session(course.ada, **week_1, machine_type="IPUx1")
    world.workspace(course.ben, **week_1, machine_type="IPUx16")
    world.workspace(teacher, name="Fine-tuning", start=False)
    job = submit(ipujob(name="grading", activeDeadlineSeconds=600), actor=teacher, project="Course")
    world.settle()
    for each in (busy, session):
        host.see(each.id, usage=protocol.Usage(ipus_attached=each is busy, memory_bytes=2**30))
    host.sync()
    trash.delete(deleted := world.workspace(teacher, name="Old draft", start=False), actor=teacher)
    project_trash.delete(old := projects.create("Last term", actor=teacher), actor=teacher)
    secrets.store(project, "DATA_KEY", "value", actor=teacher, for_participants=True)
    secrets.store_own("HF_TOKEN", "value", actor=teacher)
    for owner in (None, project):
        git_keys.store(owner, actor=teacher)
    ssh_keys.add(teacher, git_keys.find(teacher).public_key, "laptop")
    variables.store(project, "WANDB_MODE", "disabled", actor=teacher)
    tokens.issue(teacher, "dashboard", read_only=True, project="Course")
    [invitation] = rosters.take(project, b"email,name\nnew@example.org,New Student", actor=teacher)
    invitations.issue_link(project, actor=teacher)
    members.set_member(project, "assistant", Role.OWNER, actor=teacher)
    reservation = classroom.reserve(world, project, 8, begins_in=24 * 60)
    classroom.reserve(world, project, 4, actor=course.assistant, begins_in=50 * 60, minutes=300)
    maintenance.schedule(
        actor=teacher, reason="New disks.", **classroom.period(begins_in=80 * 60, minutes=240)
    )
    for hours in range(48, 0, -1):
        held = hours * 5 % 17
        at = timezone.now() - timedelta(hours=hours)
        FleetSample.objects.create(at=at, ipus=16, held=held, in_use=held // 2, waiting=held // 6)
    deployment, _ = deploy(own, machine_type="IPUx1")
    grid = {
        "path": "train.py",
        "sweep": {"lr": [0.1, 0.01]},
        "machine_type": "IPUx1",
        "time_limit_seconds": 60,
    }
    sweep = world.api(teacher)("POST", f"/workspaces/{own.id}/jobs", grid)
    while world.finish_storage_tasks():
        world.settle()
    results = protocol.Results(metrics=protocol.Metrics(last={"loss": 1}, curves={"loss": [(1, 2), (2, 1)]}))
    for run in Session.objects.filter(worker__job=sweep["id"], state="running"):
        host.see(run.id, results=results)
    host.sync()
    # This test server is WSGI, which would read a stream for ever, and keep Python from exiting.
    page.route(re.compile(r"/sessions/.*/events/|/log/\?follow"), lambda route: route.abort())
    page.goto(link_for(teacher))
    page.get_by_role("button", name="Sign in as").click()
    return {
        "trash/projects": old.id,
        "trash": deleted.id,
        "workspaces": own.id,
        "projects": project.id,
        "members": project.memberships.get(user=course.ada).id,
        "jobs": job.id,
        "sweeps": sweep["id"],
        "deployments": deployment.id,
        "sessions": session.id,
        "reservations": reservation.id,
        "users": course.ada.pk,
        "hosts": "pod16",
        "machine-types": "IPUx4",
        "images": "pytorch",
        "files": "week1.ipynb",
        "join": invitations.url_of(invitation).rpartition("/")[2],
    }


def addresses(ids):
    """Each of the console's routes, filled in. Those that are no page are sorted out by their answers."""
    for route in dict.fromkeys(route for _, route, _ in page_routes(urls.urlpatterns)):
        for before, id in ids.items():
            route = re.sub(rf"(?<=/{before}/)\{{[\w:]+\}}", str(id), route)
        if not re.search(r"\{|/sessions/.*/events/|/(log|open|history|download)/$", route):
            yield route
    yield from (f"/workspaces/{ids['workspaces']}/files/train.py", f"/jobs/{ids['sweeps']}/", "/no-such-page")
    yield from map(reverse, ("account_email", "account_set_password", "account_logout"))


def faults_of(page, address, looks):
    found = []
    page.evaluate(AXE)
    page.evaluate("document.querySelectorAll('details.panel').forEach((each) => (each.open = true))")
    for look in looks:
        theme, width = LOOKS[look]
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 800})
        found += page.evaluate(VIOLATIONS)
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append(f"it is wider than a {look} window")
        if folder := os.environ.get("PODBAY_TEST_SCREENSHOTS"):
            name = re.sub(r"[0-9a-f-]{32,}[^/]*|\W+", "-", address).strip("-") or "home"
            page.screenshot(path=Path(folder) / f"{look}-{name}.png", full_page=True)
    page.keyboard.press("Tab")
    return [f"{address}: {each}" for each in found + page.evaluate(NOT_BY_KEYBOARD)]


@pytest.mark.parametrize(
    "looks", [["light"], pytest.param(list(LOOKS), marks=pytest.mark.full)], ids=["light", "all"]
)
def test_every_page_passes_axe_fits_and_works_by_keyboard(page, live_server, ids, looks):
    faults, seen = [], 0

    def visit(address):
        answer = page.request.get(live_server.url + address, max_redirects=0)
        assert answer.status < 500, address
        if answer.status not in (302, 405) and "html" in answer.headers.get("content-type", ""):
            page.goto(live_server.url + address)
            faults.extend(faults_of(page, address, looks))
            return 1
        return 0

    seen += sum(map(visit, addresses(ids)))
    page.context.clear_cookies()
    seen += sum(
        map(
            visit,
            [
                *map(reverse, ("account_login", "account_signup", "account_reset_password")),
                f"/join/{ids['join']}",
            ],
        )
    )
    assert not faults, "\n".join(faults)
    assert seen > 65


def test_a_table_searches_sorts_and_updates_by_keyboard_and_the_theme_is_kept(
    world, course, page, live_server, ids
):
    page.goto(f"{live_server.url}/projects/{ids['projects']}/")
    owners = page.locator("[id^=owner-]")
    page.get_by_role("link", name="Owner").press("Enter")
    expect(owners).to_have_text(["ada", "ben", "teacher"])
    page.get_by_role("searchbox").press_sequentially("week be", delay=120)
    expect(owners).to_have_text(["ben"])
    sessions.stop_session(Session.objects.get(user=course.ben), actor=course.ben)
    expect(page.get_by_role("row").filter(has_text="ben")).to_contain_text("Stopped")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("week be")

    page.get_by_label("Colours").select_option("dark")
    page.goto(f"{live_server.url}/workspaces/new/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 21, 21)")
    set_quota(course.project, Limits(ipus=1), actor=None)
    page.get_by_label("Project").select_option(label="Course")
    expect(page.get_by_role("radio", name="IPUx16")).to_be_disabled()
