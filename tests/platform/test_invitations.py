"""Bringing a class in: by a roster, or by one link."""

import re

import pytest
from django.test import Client

from podbay.accounts import management
from podbay.accounts.models import Invitation, Mail, User
from tests.support.world import fresh
from workspaces.access import permissions
from workspaces.models import Role
from workspaces.projects import members

PASSWORD = "a long test password"
THIRTY = "Email;Name\n" + "".join(f"student{n}@example.org;Student {n}\n" for n in range(30))


@pytest.fixture
def send(world, course):
    members.set_member(course.project, world.admin().username, Role.OWNER, actor=course.teacher)

    def send(user, text, expect=200):
        answer = world.api(user).client.post(f"/api/v1/projects/{course.project.id}/roster", text, "text/csv")
        assert answer.status_code == expect, answer.text
        return answer.json()

    return send


def role_of(username, course):
    return permissions.role_in(User.objects.get(username=username), course.project.id)


def sign_up_from(link, username):
    browser = Client()
    address = re.search(r'href="(/accounts/signup/[^"]*)"', browser.get(link).text)
    return (
        address and browser.post(address[1], {"username": username, "password1": PASSWORD}, follow=True).text
    )


def test_an_administrators_roster_brings_thirty_in_and_a_repeat_makes_nothing(world, course, send, configure):
    configure(email_url="smtp://localhost", signup="closed")
    first = send(world.admin(), THIRTY)
    counts = [model.objects.count() for model in (User, Invitation, Mail)]
    again = send(world.admin(), THIRTY)
    assert [each["url"] for each in again["items"]] == [each["url"] for each in first["items"]]
    assert counts[1:] == [30, 30]
    assert counts == [model.objects.count() for model in (User, Invitation, Mail)]
    item = first["items"][7]
    assert (item["email"], item["username"]) == ("student7@example.org", "student7")
    assert role_of("student7", course) == "participant"

    browser = Client()
    assert "Join as student7" in browser.get(item["url"]).text and browser.get("/").status_code == 302
    assert "Choose a password" in browser.post(item["url"], follow=True).text
    home = browser.post(
        "/accounts/password/choose/", {"password1": PASSWORD, "password2": PASSWORD}, follow=True
    )
    assert "Your role: participant" in home.text
    assert browser.get(item["url"])["Location"] == f"/projects/{course.project.id}/"
    assert Client().post(item["url"]).status_code == 410


def test_no_link_leads_into_an_account_that_is_in_use_and_no_role_is_lowered(world, course, send):
    known = management.create("known", "Known@example.org", actor=None)
    User.objects.filter(pk=course.assistant.pk).update(email="assistant@example.org")
    own = world.console(known)
    items = send(world.admin(), "email,role\nknown@example.org,owner\nassistant@example.org,\n")["items"]
    assert (role_of("known", course), role_of("assistant", course)) == ("participant", "editor")
    for stranger in (Client(), world.console(course.ben)):
        assert "Join as" not in stranger.post(items[0]["url"]).text
    own.post(items[0]["url"])
    assert (role_of("known", course), role_of("ben", course)) == ("owner", "participant")


def test_an_owner_who_is_no_administrator_gets_no_way_into_the_accounts(world, course, send):
    [theirs] = send(world.admin(), "email\nnew@example.org")["items"]
    [own] = send(course.teacher, "email\nnew@example.org")["items"]
    assert own["username"] is None and own["url"] != theirs["url"]
    assert "Join as" not in Client().post(own["url"]).text
    for path in ("members/", "invitations.csv"):
        page = world.console(course.teacher).get(f"/projects/{course.project.id}/{path}").text
        assert own["url"] in page and theirs["url"] not in page


def test_an_owners_roster_makes_no_account_and_each_link_admits_one_person(world, course, send, configure):
    configure(signup="open", email_url="smtp://localhost")
    before = User.objects.count()
    link = send(course.teacher, THIRTY)["items"][0]["url"]
    assert User.objects.count() == before and not Mail.objects.exists()
    assert "Your role: participant" in sign_up_from(link, "newcomer")
    assert world.console(world.user("second")).post(link).status_code == 410


def test_bad_rows_are_named_and_nothing_is_made(world, send):
    before = User.objects.count()
    rows = "email,username\na@example.org,good\nb@example.org,teacher\nnone,\n"
    rows += "d@example.org,Good\ne@example.org,a b"
    detail = send(world.admin(), rows, expect=422)["detail"]
    assert re.findall(r"Row (\d)", detail) == ["3", "4", "5", "6"] and "“teacher” is in use" in detail
    assert User.objects.count() == before and not Invitation.objects.exists()


@pytest.mark.parametrize(
    ("issuer", "rule", "status"),
    [
        ("admin", "closed", "active"),
        ("teacher", "open", "active"),
        ("teacher", "approval", "pending"),
        ("teacher", "closed", None),
    ],
)
def test_one_link_makes_accounts_only_if_an_administrator_issued_it(
    world, course, send, configure, issuer, rule, status
):
    configure(signup=rule)
    link = world.api(world.user(issuer))("POST", f"/projects/{course.project.id}/invitations")["url"]
    for name in ("first", "second"):
        sign_up_from(link, name)
        made = User.objects.filter(username=name).first()
        assert (made and made.status) == status
        assert made is None or role_of(name, course) == "participant"
    world.console(world.user("existing")).post(link)
    assert role_of("existing", course) == "participant"


@pytest.mark.parametrize("how", ["withdrawn", "old", "issuer left", "forged"])
def test_a_link_that_has_ended_admits_nobody(world, course, send, clock, configure, how):
    configure(signup="closed")
    api, path = world.api(world.admin()), f"/projects/{course.project.id}"
    issued, browser = api("POST", f"{path}/invitations", {"days": 1}), Client()
    link = issued["url"] + ("x" if how == "forged" else "")
    browser.get(link)
    if how == "withdrawn":
        api("DELETE", f"{path}/invitations/{issued['id']}")
    elif how == "issuer left":
        api("DELETE", f"{path}/members/admin")
    elif how == "old":
        clock.advance(days=2)
    assert world.console(world.user("late")).post(link).status_code == 410
    browser.post("/accounts/signup/", {"username": "later", "password1": PASSWORD})
    assert not User.objects.filter(username="later").exists()


def test_an_old_link_undoes_no_removal_and_no_lower_role(world, course, send):
    people = [management.create(name, f"{name}@example.org", actor=None) for name in ("gone", "lowered")]
    gone, lowered = (world.console(each) for each in people)
    items = send(world.admin(), "email,role\ngone@example.org,\nlowered@example.org,owner\n")["items"]
    members.remove_member(course.project.memberships.get(user=people[0]), actor=course.teacher)
    members.set_member(course.project, "lowered", Role.VIEWER, actor=course.teacher)
    assert gone.post(items[0]["url"]).status_code == 410
    lowered.post(items[1]["url"])
    assert (role_of("gone", course), role_of("lowered", course)) == (None, "viewer")


def test_a_roster_that_is_sent_again_has_a_link_for_a_higher_role_or_a_return(world, course, send):
    browser = world.console(student := world.user("student"))

    def join(role):
        [item] = send(course.teacher, f"email,role\nstudent@example.org,{role}\n")["items"]
        assert item["username"] is None
        browser.post(item["url"])
        return role_of("student", course)

    assert [join(role) for role in ("participant", "participant", "editor")] == [
        *["participant"] * 2,
        "editor",
    ]
    members.remove_member(course.project.memberships.get(user=student), actor=student)
    assert join("editor") == "editor"


def test_a_viewers_link_takes_no_work_from_a_participant(world, course, send):
    workspace = world.workspace(course.ada, project="Course", start=False)
    [item] = send(course.teacher, "email,role\nada@example.org,viewer\n")["items"]
    assert world.console(course.ada).post(item["url"]).status_code == 409
    assert role_of("ada", course) == "participant" and fresh(workspace).owner == course.ada
