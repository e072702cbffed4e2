"""The console's pages for a group: what they name, what they offer, and what they cost."""

import re
from html import unescape
from html.parser import HTMLParser

import pytest
from django.contrib.messages import ERROR, get_messages
from django.db import connection
from django.test.utils import CaptureQueriesContext

from podbay.accounts import announcements, invitations
from podbay.accounts.models import Mail, User
from tests.support.classroom import period, reserve, serve_files
from tests.support.jobs import ipujob, submit
from tests.support.lock_order import rolled_back
from tests.support.world import fresh
from workspaces import protocol
from workspaces.models import Reservation, Workspace
from workspaces.projects import secrets, variables
from workspaces.quotas.actions import set_quota
from workspaces.quotas.allowances import Limits
from workspaces.reservations import maintenance
from workspaces.storage import trash

WEEK_1 = {"project": "Course", "name": "Week 1", "repository": "https://git.example.org/course/week1"}


def owners_in(page):
    return re.findall(r'id="owner-[^"]*">(\w+)', page.text)


def test_rows_and_pages_name_the_owner_and_the_table_searches_and_sorts(world, course):
    made = [
        world.workspace(user, **WEEK_1, machine_type="IPUx16")
        for user in (course.ben, course.teacher, course.ada)
    ]
    world.settle()
    teacher = world.console(course.teacher)
    for home in ("/", f"/projects/{course.project.id}/"):
        assert owners_in(teacher.get(home)) == ["ben", "ada", "teacher"]  # the running one, then the newest
        assert owners_in(teacher.get(f"{home}?sort=-owner")) == ["teacher", "ben", "ada"]
        assert owners_in(teacher.get(f"{home}?q=week+ADA&sort=nonsense")) == ["ada"]
    theirs = f"/workspaces/{made[2].id}/"
    assert "ada is number 2" in teacher.get(theirs).text and "Workspace of ada" in teacher.get(theirs).text
    assert "You are number 2" in world.console(course.ada).get(theirs).text


def test_the_first_page_shows_what_runs_the_time_left_and_the_free_ipus(world, course):
    reserve(world, course.project, 8, begins_in=0)
    world.workspace(time_limit_seconds=600)
    world.settle()
    page = world.console(world.user()).get("/").text
    assert re.search(r"The next ends in <time.*>(9|10) min", page) and ">4 <small>of 16 free" in page
    assert ">12 <small>of 16 free" in world.console(course.ada).get("/").text


def test_a_launch_link_gives_each_their_own_copy_and_leads_back_to_it(world, course):
    original = world.workspace(course.teacher, **WEEK_1, time_limit_seconds=5400, start=False)
    link = world.api(course.teacher)("GET", f"/workspaces/{original.id}")["class_url"]
    for user in (course.ada, course.ben):
        console = world.console(user)
        page = console.get(link)
        assert "You have this already" not in page.text and "was not used" not in page.text
        console.post(link, page.context["form"].initial | {"time_limit_seconds": "1 h 30 min"})
        assert 'value="1 h 30 min"' in page.text
        copy = Workspace.objects.get(owner=user)
        assert (copy.name, copy.project, copy.repository) == ("Week 1", course.project, original.repository)
        assert console.get(link).context["earlier"] == copy
    assert "not one that you work in" in world.console(world.user("stranger")).get(link).text


def test_the_form_starts_from_the_quota_and_shows_each_wait(world, course):
    world.workspace(course.teacher, machine_type="IPUx16", time_limit_seconds=3600)
    world.settle()
    set_quota(world.user(), Limits(ipus=1, ipu_hours=4), actor=None)
    console = world.console(world.user())
    page = console.get("/workspaces/new/")
    notes = re.findall(r'class="note \w+">([^<]*)', page.text)
    assert notes == ["Starts now", "Starts within 1 h 1 min", "Over the quota", "Over the quota"]
    console.post("/workspaces/new/", page.context["form"].initial | {"name": "Mine"})
    session = world.user().sessions.get()
    assert (session.machine_type, session.time_limit_seconds) == ("IPUx1", 4 * 3600)

    console.post(f"/workspaces/{session.volume_id}/stop/")
    older = world.workspace(start=False)
    page = console.post(f"/workspaces/{older.id}/start/", follow=True)
    assert "quota is 1 IPU" in page.text and page.context["form"].initial["machine_type"] == "IPUx1"
    console.post(page.request["PATH_INFO"], {"machine_type": "IPUx1", "time_limit_seconds": "2 h"})
    assert fresh(older).session.time_limit_seconds == 7200


def test_a_projects_page_with_300_workspaces_makes_no_more_queries_than_one_with_30(world, course):
    console, counts = world.console(course.teacher), []
    for total in (30, 300):
        for n in range(Workspace.objects.count(), total):
            world.workspace(
                (course.ada, course.ben)[n % 2], **WEEK_1, machine_type="IPUx1", start=n % 10 == 0
            )
        submit(ipujob(), actor=course.ada, project="Course")
        world.settle()
        with CaptureQueriesContext(connection) as queries:
            assert (
                f"of {total // 25 + (total % 25 > 0)}" in console.get(f"/projects/{course.project.id}/").text
            )
        counts.append(len(queries))
    assert counts[1] <= counts[0]


def test_a_time_is_typed_and_shown_in_the_readers_zone_and_people_are_mailed(world, course, clock, configure):
    configure(email_url="smtp://localhost")
    User.objects.filter(username__in=["teacher", "ada"]).update(email="someone@example.org")
    clock.now = clock.now.replace(year=clock.now.year + 1, month=1, day=10, hour=0)
    world.pass_time(clock)
    teacher, admin = world.console(course.teacher), world.console(world.admin())
    teacher.cookies["podbay_zone"] = admin.cookies["podbay_zone"] = "Asia/Tokyo"
    form = {
        "project": course.project.id,
        "ipus": 16,
        "starts_at": f"{clock.now.year}-01-11T23:00",
        "length": "2 h",
    }
    page = teacher.post("/reservations/new/", form, follow=True).text
    assert "23:00–24:00" in page and "00:00–01:00" in page and "Course: 16 IPUs, requested" in page
    asked = Reservation.objects.get()
    assert (asked.starts_at.day, asked.starts_at.hour) == (11, 14)

    admin.post(f"/admin/reservations/{asked.id}/grant/")
    outside = world.console(world.user("stranger")).get("/calendar/").text
    assert "Another project: 16 IPUs" in outside and "Course" not in outside
    closing = form | {"hosts": ["pod16"]}
    assert (
        f"fits is 12 Jan {clock.now.year}, 01:00 JST" in admin.post("/admin/new-maintenance/", closing).text
    )
    world.workspace(course.ada, time_limit_seconds=60)
    admin.post("/admin/new-maintenance/", closing | {"starts_at": f"{clock.now.year}-01-12T01:00"})
    for _ in range(2):
        announcements.queue_all()
    assert Mail.objects.count() == 2


def test_the_operator_sees_who_holds_ipus_without_using_them(world, course, clock):
    host = world.hosts[0]
    host.facts |= {"disk_bytes": 100 * 2**30, "disk_free_bytes": 25 * 2**30}
    busy, idle = (world.session(user) for user in (course.ada, course.ben))
    world.session(course.teacher, machine_type="IPUx16")
    world.settle()
    host.see(busy.id, usage=protocol.Usage(ipus_attached=4))
    for _ in range(2):
        world.pass_time(clock, minutes=20)
    overview = world.api(world.admin())("GET", "/admin/overview")
    holders = [(each["session"]["id"], each["ipus_in_use"]) for each in overview["holders"]]
    assert holders == [(str(idle.id), 0), (str(busy.id), 4)]
    assert [(each["held"], each["in_use"], each["waiting"]) for each in overview["history"]] == [
        (8, 4, 1)
    ] * 3
    page = world.console(world.admin()).get("/admin/").text
    assert (
        "Unused for 40 min" in page and "25 GiB free of 100 GiB" in page and "<b>teacher</b> · IPUx16" in page
    )


class Controls(HTMLParser):
    """A page's links, and the addresses of the buttons whose form has nothing to fill in."""

    def __init__(self, html):
        super().__init__()
        self.links, self.buttons, self.action = set(), set(), None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "a":
            self.links.add(unescape(attributes["href"]))
        elif tag == "form":
            self.action = attributes.get("action")
        elif tag == "button" and (address := attributes.get("formaction", self.action)):
            self.buttons.add(address)


@pytest.mark.parametrize("name", ["teacher", "assistant", "auditor", "ada", "admin"])
def test_no_link_or_button_is_offered_that_would_be_refused(world, course, monkeypatch, tmp_path, name):
    serve_files(monkeypatch, tmp_path)
    for user in (course.teacher, course.ada):
        world.workspace(user, **WEEK_1, machine_type="IPUx1")
        world.workspace(user, **WEEK_1, start=False)
        trash.delete(world.workspace(user, **WEEK_1, start=False), actor=user)
        submit(ipujob(), actor=user, project="Course")
    world.settle()
    secrets.store(course.project, "KEY", "value", actor=course.teacher, for_participants=True)
    variables.store(course.project, "MODE", "fast", actor=course.teacher)
    invitations.issue_link(course.project, actor=course.teacher)
    reserve(world, course.project, 2, actor=course.teacher)
    maintenance.schedule(actor=world.admin(), **period(begins_in=2000))

    console, visited, ahead, pressed = world.console(world.user(name)), set(), {"/"}, set()
    while ahead:
        visited.add(address := ahead.pop())
        page = console.get(address)
        assert page.status_code < 400 and not any(
            each.level == ERROR for each in get_messages(page.wsgi_request)
        ), address
        if page.status_code != 200 or "html" not in page["Content-Type"]:
            continue
        controls = Controls(page.text)
        inside = {
            each.partition("?")[0] for each in controls.links if re.match("/(?!help|api|accounts)", each)
        }
        ahead |= inside - visited
        for button in controls.buttons - pressed - {"/accounts/logout/"}:
            pressed.add(button)
            with rolled_back():
                answer = console.post(button)
                errors = [each for each in get_messages(answer.wsgi_request) if each.level == ERROR]
            assert answer.status_code < 400 and not errors, (address, button, errors)
    assert len(visited) > 20
