"""Each form of a service's URL gives the settings that the manual promises."""

from pathlib import Path

import pytest
from django.conf import global_settings

from podbay.settings import backends
from podbay.settings.config import Config


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://user:password@localhost/name", ("user", "password", "localhost", "", "name")),
        ("postgres://me:p%40s+s%2F@127.0.0.1:6432/a+b%20c", ("me", "p@s+s/", "127.0.0.1", 6432, "a+b c")),
        ("postgresql://me:p%40ss@[::1]:5433?dbname=x", ("me", "p@ss", "::1", 5433, "")),
        ("postgresql://%2Frun%2FPostgres/podbay", ("", "", "/run/Postgres", "", "podbay")),
        ("postgresql:///podbay?host=/run/postgresql", ("", "", "", "", "podbay")),
    ],
)
def test_a_database_url_is_read_as_libpq_reads_it(url, expected):
    settings = backends.database(Config(database_url=url).database_url, Path())
    assert settings["ENGINE"] == "django.db.backends.postgresql"
    assert tuple(settings[name] for name in ("USER", "PASSWORD", "HOST", "PORT", "NAME")) == expected


def test_a_databases_options_reach_libpq_as_written():
    url = "postgresql://db.example/podbay?sslmode=verify-full&sslrootcert=/etc/ca.pem&sslpassword=007"
    options = backends.database(url, Path())["OPTIONS"]
    assert options.items() >= {"sslmode": "verify-full", "sslrootcert": "/etc/ca.pem"}.items()
    assert options["sslpassword"] == "007"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtp://localhost", ("localhost", 25, "", "", False, False)),
        ("smtp+tls://me%40lab:p%2Fw+d@mail.example", ("mail.example", 587, "me@lab", "p/w+d", True, False)),
        ("smtps://me:007@mail.example", ("mail.example", 465, "me", "007", False, True)),
        ("smtps://mail.example:2465/", ("mail.example", 2465, "", "", False, True)),
    ],
)
def test_a_mail_url_gives_its_port_and_kind_of_tls(url, expected):
    settings = vars(global_settings) | backends.email(Config(email_url=url).email_url)
    names = ("HOST", "PORT", "HOST_USER", "HOST_PASSWORD", "USE_TLS", "USE_SSL")
    assert tuple(settings[f"EMAIL_{name}"] for name in names) == expected
