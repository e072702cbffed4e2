"""Sign-in links, and mail through a real SMTP server."""

import re
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from django.test import Client

from podbay.accounts import management
from podbay.accounts.models import Mail, User
from podbay.accounts.sign_in_link import link_for
from podbay.services.tasks import send_mail
from podbay.settings import backends
from podbay.settings.config import config
from tests.support.installation import free_ports
from workspaces.models import Event
from workspaces.sessions import actions as sessions

PASSWORD = "a long test password"
TWICE = {"password1": PASSWORD, "password2": PASSWORD}
CHOOSE = "/accounts/password/choose/"


def click(link):
    """Open a link in a new browser, and press its button."""
    browser = Client(enforce_csrf_checks=True)
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get(link).text)[1]
    page = browser.post(link, {"csrfmiddlewaretoken": token}, follow=True)
    browser.handler.enforce_csrf_checks = False
    return browser, page.text


def signs_in(username):
    return Client().post("/accounts/login/", {"login": username, "password": PASSWORD}).status_code == 302


def test_only_a_click_spends_a_link_and_an_invited_person_then_sets_a_password(world):
    link = link_for(management.create("student", actor=None))
    scanner = Client(enforce_csrf_checks=True)
    assert [each(link).status_code for each in (scanner.head, scanner.get, scanner.post)] == [200, 200, 403]
    assert scanner.get("/").status_code == 302

    browser, page = click(link)
    assert "Choose a password" in page
    assert "too short" in browser.post(CHOOSE, dict.fromkeys(TWICE, "abc")).text
    assert "No workspaces yet" in browser.post(CHOOSE, TWICE, follow=True).text
    assert signs_in("student")
    assert "already used" in Client().get(link).text


def test_a_link_replaces_a_forgotten_password_but_an_ordinary_sign_in_does_not(world, clock):
    user = world.user()
    user.set_password("long forgotten")
    user.save()
    assert world.console(user).post(CHOOSE, TWICE).url == "/accounts/password/change/"
    late, _ = click(link_for(User.objects.get()))
    clock.advance(hours=2)
    late.post(CHOOSE, TWICE)
    assert not signs_in("researcher")
    click(link_for(User.objects.get()))[0].post(CHOOSE, TWICE)
    assert signs_in("researcher")


def test_whoever_runs_podbay_up_is_asked_nothing(world, monkeypatch):
    monkeypatch.setattr(config(), "under_up", True)
    owner, second = (management.create(name, is_admin=True, actor=None) for name in ("owner", "second"))
    assert "No workspaces yet" in click(link_for(owner))[1]
    assert "Choose a password" in click(link_for(second))[1]


class MailServer:
    def __init__(self):
        self.received, self.answer = [], "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.answer.startswith("250"):
            self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return self.answer


@pytest.fixture
def server(world, settings, monkeypatch):
    url = f"smtp://127.0.0.1:{free_ports()}"
    monkeypatch.setattr(config(), "email_url", url)
    for name, value in backends.email(url).items():
        setattr(settings, name, value)
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.ACCOUNT_EMAIL_VERIFICATION = "optional"
    controller = Controller(server := MailServer(), hostname="127.0.0.1", port=settings.EMAIL_PORT)
    controller.start()
    yield server
    controller.stop()


def test_pages_work_while_the_mail_server_refuses_and_the_mail_follows(server, clock):
    server.answer, address = "451 Not now", "new@example.org"
    fields = {"username": "new", "email": address, "password1": "soon to be forgotten"}
    assert "will try to mail" in Client().post("/accounts/signup/", fields, follow=True).text
    for asked in (address, "stranger@example.org"):
        forged = Client(headers={"Host": "localhost:666"})
        assert "will try" in forged.post("/accounts/password/reset/", {"email": asked}, follow=True).text
    send_mail()
    assert not server.received and "/accounts/" not in str(list(Mail.objects.values()))

    server.answer = "250 OK"
    clock.advance(seconds=10)
    send_mail(), send_mail()
    assert [mail["To"] for mail in server.received] == [address] * 2
    confirm, reset = (re.search(r"http\S+", mail.get_content())[0] for mail in server.received)
    assert confirm.startswith(config().console_url) and reset.startswith(config().console_url)
    browser = Client()
    browser.post(browser.get(reset).url, TWICE)
    assert signs_in("new")


def test_a_mail_that_never_goes_is_given_up_in_the_audit_log(server, world, clock):
    server.answer = "550 No such mailbox"
    world.user(email="gone@example.org")
    Client().post("/accounts/password/reset/", {"email": "gone@example.org"})
    send_mail()
    clock.advance(days=1)
    send_mail()
    assert "No such mailbox" in Event.objects.get(kind="mail.failed").data["problem"]
    assert not Mail.objects.exists()


def test_with_no_mail_server_no_page_promises_mail(world):
    user = management.create("student", "student@example.org", actor=None)
    assert "cannot send mail" in Client().post("/accounts/password/reset/", {"email": user.email}).text
    again = {"email": user.email, "action_send": ""}
    assert "no mail server" in world.console(user).post("/accounts/email/", again, follow=True).text
    assert not Mail.objects.exists()


def test_the_tab_and_mail_announce_a_turn_once(server, world):
    console = world.console(world.user(email="researcher@example.org"))
    world.host()
    holder, waiting = world.session(machine_type="IPUx16"), world.session(name="实验")
    world.settle()
    page = f"/workspaces/{waiting.volume_id}/"
    assert "data-your-turn" not in console.get(page).text
    sessions.stop(holder.workspace, actor=holder.user)
    world.settle()
    assert "data-your-turn" in console.get(page).text

    send_mail(), send_mail()
    [mail] = server.received
    assert (mail["To"], mail["Subject"]) == ("researcher@example.org", "[Podbay] It is your turn: 实验")
    assert page in mail.get_content()
