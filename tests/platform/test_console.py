"""What the console says. tests/e2e drives it in a browser."""

import re

import pytest
from pydantic import ValidationError

from podbay.accounts.models import User
from podbay.settings.config import Config, config
from tests.support.world import fresh
from workspaces import protocol
from workspaces.models import Workspace
from workspaces.sessions import actions as sessions
from workspaces.sessions import extensions


@pytest.fixture
def console(world):
    return world.console(world.user())


def sign_up(client, username):
    return client.post(
        "/accounts/signup/", {"username": username, "password1": "a long test password"}, follow=True
    )


@pytest.mark.parametrize(
    ("mode", "says", "statuses"),
    [
        ("open", "No workspaces yet", ["active"]),
        ("approval", "must be approved", ["pending"]),
        ("closed", "closed", []),
    ],
)
def test_the_operator_chooses_who_may_sign_up(world, client, monkeypatch, mode, says, statuses):
    monkeypatch.setattr(config(), "signup", mode)
    assert says in sign_up(client, "newcomer").text
    assert [user.status for user in User.objects.all()] == statuses
    assert (client.get("/").status_code == 200) == (mode == "open")


def test_similar_names_get_separate_workspaces(world):
    for username in ["a.b+c@example.org", "foo_bar", "foo_5Fbar"]:
        sign_up(client := world.console(None), username)
        client.post("/workspaces/new/", {"name": "Same"})
    assert len({(workspace.id, workspace.project_id) for workspace in Workspace.objects.all()}) == 3


@pytest.mark.parametrize(
    ("field", "typed", "says"),
    [
        ("name", "two\nlines", "line break"),
        ("repository", "https://me:hunter2@example.org", "Paste it again"),
        ("repository", "https://me:hunter2/x@example.org/r", "not a Git address"),
        ("machine_type", "IPUx16", "the largest host has 4 IPUs"),
        ("pip_packages", "numpy=1", "not a package"),
        ("time_limit_seconds", "6", "Give a unit"),
        ("time_limit_seconds", "7 h", "to 6 h"),
    ],
)
def test_an_error_stands_beside_its_field_and_the_rest_is_kept(world, console, field, typed, says):
    world.host(ipus=4)
    page = console.post(
        "/workspaces/new/", {"name": "Kept", "requirements_file": "kept.txt", field: typed}
    ).text
    assert says in re.search(rf'id="id_{field}_error">([^<]*)', page)[1]
    assert 'value="kept.txt"' in page
    assert "hunter2" not in page
    assert not Workspace.objects.exists()


def test_text_from_people_and_sandboxes_stays_text(world, console):
    host, markup = world.host(), "<script>x</script>"
    session = world.session(name=markup)
    world.settle()
    host.see(session.id, warnings=[markup], environment_files=[markup])
    host.see(session.id, log=protocol.LogChunk(offset=0, text=markup))
    host.sync()
    workspace = f"/workspaces/{session.volume_id}/"
    for path in ["/", workspace, f"{workspace}edit/", f"{workspace}delete/"]:
        page = console.get(path).text
        assert "&lt;script&gt;x" in page
        assert markup not in page


def test_the_page_names_the_files_that_the_set_up_used(world, console):
    host, session = world.host(), world.session()
    world.settle()
    host.see(session.id, environment_files=["binder/environment.yml", "binder/postBuild"])
    host.sync()
    status = console.get(f"/workspaces/{session.volume_id}/", headers={"HX-Request": "true"}).text
    assert "repository's binder/environment.yml, binder/postBuild." in status


def test_out_of_memory_is_said_with_the_limit(world, console):
    host, session = world.host(), world.session(machine_type="CPU")
    world.settle()
    host.see(session.id, usage=protocol.Usage(out_of_memory_kills=1))
    host.sync()
    assert re.search("out of memory.*limit is 4 GiB", console.get(f"/workspaces/{session.volume_id}/").text)


def test_workspaces_never_share_a_host_name_with_the_console():
    urls = {"console_url": "https://example.org", "gateway_url": "https://example.org:8443"}
    with pytest.raises(ValidationError, match="cookies ignore ports"):
        Config(workspace_domain="none", **urls)


@pytest.mark.parametrize("action", ["reset-environment", "upgrade-image"])
def test_a_restart_keeps_the_sessions_machine_type_and_time_limit(world, console, action):
    world.host()
    workspace = world.workspace(start=False, machine_type="IPUx4")
    first = sessions.start(workspace, actor=world.user(), machine_type="IPUx1", time_limit_seconds=600)
    world.settle()
    extensions.extend(fresh(first), 300, actor=world.user())
    world.settle()
    page = f"/workspaces/{workspace.id}/{action}/"
    assert "restarts on IPUx1" in console.get(page).text
    console.post(page)
    world.settle()
    second = workspace.sessions.exclude(pk=first.pk).get()
    assert (second.state, second.machine_type, second.time_limit_seconds) == ("running", "IPUx1", 600)
