"""Rate limits, and the settings of a deployment."""

import os
import subprocess
import sys

import pytest
from django.db import connection
from django.test import Client

from workspaces.models import Event

PASSWORD = "a long test password"
LIMITED = "Too many failed login attempts"


@pytest.fixture(autouse=True)
def researcher(world):
    user = world.user()
    user.set_password(PASSWORD)
    user.save()


def sign_in(login="researcher", password=PASSWORD, address="192.0.2.1", **headers):
    response = Client(REMOTE_ADDR=address).post(
        "/accounts/login/", {"login": login, "password": password}, headers=headers
    )
    if response.status_code == 302:
        return "in"
    return "limited" if LIMITED in response.text else "wrong" if response.status_code == 200 else response


def test_five_failures_shut_an_account_whatever_the_address_or_host_header():
    for n in range(5):
        assert sign_in(password="guess", address=f"192.0.2.{n}", Host=f"localhost:{n + 1}") == "wrong"
    assert sign_in("Researcher", address="192.0.2.99", Host="127.0.0.1") == "limited"
    with connection.cursor() as cursor:  # the count is in the database, where every web server reads it
        cursor.execute("DELETE FROM podbay_cache")
    assert sign_in() == "in"


def test_ten_failures_shut_an_address_and_it_cannot_claim_another():
    for n in range(10):
        assert sign_in(f"nobody{n}", X_Forwarded_For=f"198.51.100.{n}") == "wrong"
    assert sign_in(X_Forwarded_For="198.51.100.99") == "limited"
    assert sign_in(address="192.0.2.2") == "in"


def test_behind_a_proxy_each_client_has_its_own_count(settings):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1
    for n in range(10):
        assert sign_in(f"nobody{n}", X_Forwarded_For=f"203.0.113.{n}, 198.51.100.1") == "wrong"
    assert sign_in(X_Forwarded_For="203.0.113.99, 198.51.100.1") == "limited"
    assert sign_in(X_Forwarded_For="198.51.100.2") == "in"
    assert Event.objects.get(kind="user.signed_in").data["address"] == "198.51.100.2"


def test_a_request_that_passed_fewer_proxies_counts_against_its_sender(settings):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 2
    assert sign_in(X_Forwarded_For="198.51.100.1") == "in"
    assert Event.objects.get(kind="user.signed_in").data["address"] == "192.0.2.1"


def test_a_strangers_guesses_do_not_shut_out_a_browser_that_has_signed_in_before(world):
    world.user("other")
    own = Client(REMOTE_ADDR="192.0.2.1")

    def from_own(login, password=PASSWORD):
        return own.post("/accounts/login/", {"login": login, "password": password})

    assert from_own("researcher").status_code == 302
    own.post("/accounts/logout/")
    for n in range(31):  # from the same address, as on a shared machine
        sign_in("researcher" if n % 2 else "other", "guess")
    assert from_own("other").status_code == 429
    assert from_own("Researcher").status_code == 302
    own.post("/accounts/logout/")
    assert [LIMITED in from_own("researcher", "guess").text for _ in range(6)] == [False] * 5 + [True]


def test_failures_from_one_address_do_not_fill_the_audit_log(monkeypatch):
    monkeypatch.setattr("podbay.accounts.sign_in_log.MAX_FAILURES_RECORDED", 2)
    for address in ["192.0.2.1"] * 3 + ["192.0.2.2"]:
        sign_in(password="guess", address=address)
    assert Event.objects.filter(kind="user.sign_in_failed").count() == 3


def test_a_flood_gets_a_page_that_says_to_wait():
    *_, last = (sign_in(password="") for _ in range(31))
    assert (last.status_code, "Wait a minute" in last.text) == (429, True)


def test_failures_are_recorded_without_what_may_be_a_password():
    sign_in(password="guess")
    sign_in(login=PASSWORD)
    failures = Event.objects.filter(kind="user.sign_in_failed").order_by("id")
    assert [each.data for each in failures] == [
        {"user": name, "address": "192.0.2.1"} for name in ("researcher", None)
    ]


def django(folder, *arguments, **settings):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PODBAY_")}
    variables |= {
        "DJANGO_SETTINGS_MODULE": "podbay.settings.django",
        "PODBAY_DATA_DIR": str(folder),
        **settings,
    }
    command = [sys.executable, "-m", "django", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)


def test_the_deployment_checks_are_clean_with_https(tmp_path):
    https = {"PODBAY_CONSOLE_URL": "https://podbay.example.org"}
    result = django(tmp_path, "check", "--deploy", "--fail-level", "WARNING", **https)
    assert (result.returncode, result.stdout) == (0, "System check identified no issues (0 silenced).\n")


@pytest.mark.full
def test_the_variables_reach_allauth(tmp_path):
    variables = {
        "PODBAY_PROXY_COUNT": "2",
        "PODBAY_OIDC_ISSUER": "https://id.example.org/",
        "PODBAY_OIDC_CLIENT_ID": "podbay",
    }
    shown = django(tmp_path, "diffsettings", **variables).stdout
    assert "ALLAUTH_TRUSTED_PROXY_COUNT = 2" in shown
    assert "'server_url': 'https://id.example.org'" in shown
