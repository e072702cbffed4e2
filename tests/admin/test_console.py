"""The Admin section's forms and buttons. test_browser.py looks at them in Chromium."""

import re

import pytest
from django.urls import reverse

from podbay.console.admin.urls import urlpatterns
from tests.support.world import GIB, fresh
from workspaces.catalog import gallery
from workspaces.fleet import hosts
from workspaces.models import Host, Image, MachineType, Move, Quota
from workspaces.sessions import actions as sessions
from workspaces.storage import trash

MARKUP = "<script>alert(1)</script>"
IPUX2 = {
    "name": "IPUx2",
    "ipus": 2,
    "cores": 4,
    "memory_bytes": 1.5,
    "time_limit_seconds": "90 min",
    "enabled": True,
}


def test_every_page_shows_peoples_text_as_text(world, console):
    world.host(notices=[MARKUP])
    session = world.session(name=MARKUP)
    world.settle()
    Image.objects.update(description=MARKUP)
    sessions.stop_as_admin(type(session).objects.all(), actor=None, why=MARKUP)
    deleted = world.workspace(name=f"{MARKUP} again", start=False)
    trash.delete(deleted, actor=world.user())
    arguments = {
        "trash": deleted.id,
        "hosts": "pod16",
        **dict.fromkeys(("maintenance", "reservations"), session.id),  # which have only buttons
        "sessions": session.id,
        "users": session.user_id,
        "projects": session.workspace.project_id,
        "workspaces": session.volume_id,
        "machine-types": "CPU",
        "images": "poplar",
        "gallery": gallery.add(MARKUP, "o/r", actor=None).slug,
    }
    escaped = 0
    for route in urlpatterns:
        wanted = [arguments[str(route.pattern).split("/")[0]]] if route.pattern.converters else []
        page = console.get(reverse(f"admin:{route.name}", args=wanted), follow=True)
        assert page.status_code in (200, 405), route
        assert MARKUP not in page.text, route
        escaped += "&lt;script&gt;" in page.text
    assert escaped >= 8


def test_a_host_from_its_join_command_to_its_removal(console):
    def press(action, **fields):
        return console.post(f"/admin/hosts/new/{action}/", fields, follow=True).text

    first = re.search(
        r"PODBAY_HOST_TOKEN=(\S+) podbay host", console.post("/admin/new-host/", {"name": "new"}).text
    )[1]
    assert hosts.authenticate(first).name == "new"
    assert first not in console.get("/admin/hosts/new/").text
    for action, mode in [("cordon", "cordoned"), ("drain", "draining"), ("uncordon", "active")]:
        press(action)
        assert Host.objects.get().mode == mode
    second = re.search(r"pbh_[\w-]+", press("replace-token"))[0]
    assert (hosts.authenticate(first), hosts.authenticate(second).name) == (None, "new")
    assert "Its token is revoked" in press("revoke-token")
    assert "Removed new." in press("remove")


def test_removal_warns_of_stranded_workspaces_and_is_refused_while_in_use(world, console):
    world.host()
    world.session()
    page = console.post("/admin/hosts/pod16/remove/")
    assert page.status_code == 422
    assert "1 workspace could not start" in page.text
    assert "Drain it" in page.text


def test_an_accounts_buttons(world, console):
    user = world.user()

    def press(action, id=user.id):
        return console.post(f"/admin/users/{id}/{action}/", follow=True).text

    assert "only administrator" in press("demote", world.admin().id)
    assert "only administrator" in press("suspend", world.admin().id)
    assert "/accounts/link/" in press("sign-in-link")
    for action, standing in [
        ("promote", ("active", True)),
        ("demote", ("active", False)),
        ("suspend", ("suspended", False)),
        ("reinstate", ("active", False)),
    ]:
        press(action)
        assert (fresh(user).status, fresh(user).is_superuser) == standing
    press("promote")
    assert "No workspaces yet" in press("demote", world.admin().id)


def test_amounts_are_typed_as_people_say_them_and_come_back_alike(world, console):
    console.post("/admin/new-machine-type/", IPUX2)
    made = MachineType.objects.get(name="IPUx2")
    assert (made.memory_bytes, made.time_limit_seconds, made.enabled) == (1.5 * GIB, 5400, True)
    page = console.get("/admin/machine-types/IPUx2/").text
    assert 'value="1.5"' in page
    assert 'value="1 h 30 min"' in page
    console.post("/admin/machine-types/IPUx2/", {**IPUX2, "enabled": False})
    assert not fresh(made).enabled

    project = world.user().personal_project
    console.post(f"/admin/projects/{project.id}/quota/", {"ipus": 0, "disk_bytes": 0.5})
    assert list(Quota.objects.values_list("ipus", "workspaces", "disk_bytes")) == [(0, None, GIB // 2)]


@pytest.mark.parametrize(
    ("path", "fields", "field"),
    [
        ("new-host/", {"name": "Pod 16"}, "name"),
        ("new-user/", {"username": "ADMIN"}, "username"),
        ("new-user/", {"username": "student", "email": "nowhere"}, "email"),
        ("new-machine-type/", {**IPUX2, "memory_bytes": "1e308"}, "memory_bytes"),
        ("new-machine-type/", {**IPUX2, "cores": "nan"}, "cores"),
        ("new-machine-type/", {**IPUX2, "time_limit_seconds": "6"}, "time_limit_seconds"),
        ("images/pytorch/", {"enabled": False}, "enabled"),
        ("images/poplar/", {"enabled": True, "description": "x" * 201}, "description"),
        ("users/{me}/quota/", {"ipus": "9" * 30}, "ipus"),
        ("users/{me}/quota/", {"disk_bytes": "-0.5"}, "disk_bytes"),
    ],
)
def test_an_error_stands_beside_its_field(world, console, path, fields, field):
    page = console.post(f"/admin/{path.format(me=world.admin().id)}", fields)
    assert (page.status_code, list(page.context["form"].errors)) == (422, [field])
    assert f'id="id_{field}_error"' in page.text


def test_a_session_is_stopped_and_its_workspace_moved(world, console):
    world.host("old")
    session = world.session()
    world.settle()
    world.host("new")
    move = f"/admin/workspaces/{session.volume_id}/move/"
    assert "Stop it first" in console.post(move, {"storage_pool": "new"}).text
    console.post(f"/admin/sessions/{session.id}/stop/", {"reason": "moving"})
    world.settle()
    assert "Exporting" in console.post(move, {"storage_pool": "new"}, follow=True).text
    assert (fresh(session).message[-6:], Move.objects.get().to_pool) == ("moving", "new")
