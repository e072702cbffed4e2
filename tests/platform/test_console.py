"""What the console says. tests/e2e drives it in a browser."""

import re
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from pydantic import ValidationError

from podbay import service_urls
from podbay.accounts.models import User
from podbay.accounts.sign_in_link import link_for
from podbay.config import Config, config
from podbay.tasks import announce_turns
from tests.support.installation import free_ports
from workspaces import protocol
from workspaces.lifecycle import sessions
from workspaces.models import Workspace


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


def test_a_sign_in_link_works_once(world):
    link = link_for(world.admin())
    assert "No workspaces yet" in world.console(None).get(link, follow=True).text
    assert "already used" in world.console(None).get(link, follow=True).text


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
    host.see(session.id, warnings=[markup], log=protocol.LogChunk(offset=0, text=markup))
    host.sync()
    workspace = f"/workspaces/{session.workspace_id}/"
    for path in ["/", workspace, f"{workspace}edit/", f"{workspace}delete/"]:
        page = console.get(path).text
        assert "&lt;script&gt;x" in page
        assert markup not in page


def test_out_of_memory_is_said_with_the_limit(world, console):
    host, session = world.host(), world.session(machine_type="CPU")
    world.settle()
    host.see(session.id, usage=protocol.Usage(out_of_memory_kills=1))
    host.sync()
    assert re.search(
        "out of memory.*limit is 4 GiB", console.get(f"/workspaces/{session.workspace_id}/").text
    )


def test_workspaces_never_share_a_host_name_with_the_console():
    urls = {"console_url": "https://example.org", "gateway_url": "https://example.org:8443"}
    with pytest.raises(ValidationError, match="cookies ignore ports"):
        Config(workspace_domain="none", **urls)


def test_the_tab_and_mail_announce_a_turn_once(world, console, settings, monkeypatch):
    received, url = [], f"smtp://127.0.0.1:{free_ports()}"

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    monkeypatch.setattr(config(), "email_url", url)
    for name, value in service_urls.email(url).items():
        setattr(settings, name, value)
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    User.objects.update(email="researcher@example.org")
    world.host()
    holder, waiting = world.session(machine_type="IPUx16"), world.session(name="实验")
    world.settle()
    page = f"/workspaces/{waiting.workspace_id}/"
    assert "data-your-turn" not in console.get(page).text
    sessions.stop(holder.workspace, actor=holder.user)
    world.settle()
    assert "data-your-turn" in console.get(page).text

    announce_turns()  # the mail server is down
    server = Controller(Mailbox(), hostname="127.0.0.1", port=settings.EMAIL_PORT)
    server.start()
    announce_turns()
    announce_turns()
    server.stop()
    [mail] = received
    assert (mail["To"], mail["Subject"]) == ("researcher@example.org", "[Podbay] It is your turn: 实验")
    assert page in mail.get_content()
