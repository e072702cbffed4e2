import importlib
import re
import threading
from contextlib import contextmanager

import httpx
import pytest
from allauth.socialaccount.models import SocialAccount
from django.apps import apps
from django.test import Client
from pydantic import ValidationError

from podbay.accounts import management
from podbay.accounts.models import User
from podbay.settings import backends
from podbay.settings.config import Config
from tests.admin.provider import CLIENT_ID, CLIENT_SECRET, Provider
from workspaces.models import Event

LOGIN = "/accounts/oidc/sso/login/"
STUDENT = {
    "sub": "17",
    "preferred_username": "student",
    "email": "student@example.org",
    "email_verified": True,
}


@contextmanager
def in_use(settings):
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        provider.claims = dict(STUDENT)
        settings.SOCIALACCOUNT_PROVIDERS = backends.oidc(provider.issuer, CLIENT_ID, CLIENT_SECRET, "Campus")
        yield provider
        provider.shutdown()


@pytest.fixture
def provider(world, settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with in_use(settings) as provider:
        yield provider


def go_through(browser, query=""):
    """To the provider and back; the page on which that ends."""
    back = httpx.get(browser.post(LOGIN + query).url, trust_env=False).headers["Location"]
    return browser.get(back, follow=True)


def who(browser):
    response = browser.get("/")
    return response.context["user"].username if response.status_code == 200 else None


def test_a_newcomer_gets_an_account_and_keeps_it(provider):
    browser = Client()
    page = browser.get("/accounts/login/").text
    assert re.search(f'action="{LOGIN}[^<]*<input[^>]*><button>Continue with Campus', page)
    go_through(browser)
    assert who(browser) == "student"
    assert User.objects.get().personal_project.name == "student"
    assert Event.objects.get(kind="user.signed_in").data["method"] == "oidc"

    provider.claims |= {"preferred_username": "renamed", "email": "renamed@example.org"}
    go_through(browser := Client())
    assert (who(browser), User.objects.count()) == ("student", 1)


@pytest.mark.parametrize(("mode", "statuses"), [("approval", ["pending"]), ("closed", [])])
def test_the_sign_up_mode_holds(provider, configure, mode, statuses):
    configure(signup=mode)
    go_through(browser := Client())
    assert (who(browser), [user.status for user in User.objects.all()]) == (None, statuses)


@pytest.mark.parametrize("mode", ["open", "approval"])
def test_an_email_address_does_not_lead_into_an_account(provider, configure, mode):
    configure(signup=mode)
    owner = management.create("owner", STUDENT["email"], is_admin=True, actor=None)
    browser = Client()
    assert go_through(browser).request["PATH_INFO"] == "/accounts/3rdparty/signup/"
    refused = browser.post("/accounts/3rdparty/signup/", {"username": "student", "email": owner.email})
    assert ("sign in to that account first" in refused.text, who(browser)) == (True, None)

    browser.post("/accounts/3rdparty/signup/", {"username": "student", "email": ""})
    newcomer = SocialAccount.objects.get().user
    assert (newcomer.username, newcomer.is_superuser, newcomer.is_active) == (
        "student",
        False,
        mode == "open",
    )
    assert User.objects.get(email=owner.email) == owner


def test_a_username_does_not_lead_into_an_account(provider, world):
    provider.claims["preferred_username"] = world.admin().username
    go_through(browser := Client())
    assert who(browser) not in (None, "admin")


def test_the_same_subject_of_another_issuer_is_somebody_else(provider, settings):
    go_through(Client())
    with in_use(settings) as successor:
        successor.claims = {"sub": STUDENT["sub"], "preferred_username": "stranger"}
        go_through(browser := Client())
    assert who(browser) == "stranger"


def test_a_subject_may_be_as_long_as_the_standard_allows(provider):
    provider.claims["sub"] = "7" * 255
    go_through(browser := Client())
    assert who(browser) == "student"


def test_a_connection_stored_by_its_subject_alone_is_migrated(provider):
    go_through(Client())
    SocialAccount.objects.update(uid=STUDENT["sub"])
    importlib.import_module("podbay.accounts.migrations.0004_subjects_with_issuers").tie(apps, None)
    go_through(browser := Client())
    assert (who(browser), User.objects.count()) == ("student", 1)


def test_a_signed_in_person_connects_the_provider_even_with_sign_up_closed(provider, world, configure):
    configure(signup="closed")
    console = world.console(world.user())
    assert "/accounts/3rdparty/" in console.get("/account/").text
    go_through(console, "?process=connect")
    go_through(browser := Client())
    assert who(browser) == "researcher"

    management.suspend(world.user(), actor=None)
    go_through(browser := Client())
    assert who(browser) is None


def test_a_token_for_another_client_is_refused(provider):
    provider.audience = "another service"
    go_through(browser := Client())
    assert (who(browser), User.objects.count()) == (None, 0)


def test_an_answer_that_another_browser_asked_for_is_refused(provider):
    back = httpx.get(Client().post(LOGIN).url, trust_env=False).headers["Location"]
    Client().get(back)
    assert User.objects.count() == 0


def test_a_provider_that_is_down_is_said_to_be(provider):
    provider.shutdown()
    provider.server_close()
    page = Client().post(LOGIN)
    assert (page.status_code, "cannot reach the sign-in provider" in page.text) == (503, True)


def test_with_no_provider_nothing_is_offered(world):
    assert "Continue with" not in Client().get("/accounts/login/").text
    assert Client().post(LOGIN).status_code == 404


@pytest.mark.parametrize(
    "values",
    [
        {"oidc_issuer": "https://id.example.org"},
        {"oidc_client_id": "podbay"},
        {"oidc_issuer": "http://id.example.org", "oidc_client_id": "podbay"},
        {"oidc_issuer": "http://localhost:1@id.example.org", "oidc_client_id": "podbay"},
    ],
)
def test_half_or_unencrypted_settings_are_refused(values):
    with pytest.raises(ValidationError, match=r"(?i)oidc"):
        Config(**values)
