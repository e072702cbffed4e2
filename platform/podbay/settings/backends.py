"""Django's and Celery's settings for the database, Redis, mail and single sign-on."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from environ import Env

_SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465}
_VERIFIED = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}


def database(url: str, sqlite_file: Path) -> dict[str, Any]:
    """Make Django's settings for PostgreSQL at `url`, or for SQLite if that is empty."""
    if not url:
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": sqlite_file,
            # A deferred transaction that reads and then writes fails at once if another wrote between.
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 60,
                "init_command": "PRAGMA journal_mode=WAL",
            },
        }
    parts = urlsplit(url)
    # Unlike libpq, django-environ reads + as a space, leaves a socket's folder encoded, encodes a URL
    # with no path a second time, and makes numbers of options such as sslpassword=007.
    server = Env.db_url_config(f"{parts.scheme}://{parts.netloc}{parts.path.replace('+', '%2B') or '/'}")
    return {
        **server,
        "HOST": unquote(server["HOST"]),
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {
            "connect_timeout": 5,
            "pool": {"min_size": 1, "max_size": 10, "timeout": 30, "reconnect_timeout": 5},
            **dict(parse_qsl(parts.query)),
        },
    }


def celery_broker(redis_url: str) -> str:
    """Rewrite a Redis address for Celery, which renames `unix` and verifies a TLS server only if told to."""
    parts = urlsplit(redis_url)
    if parts.scheme == "unix":
        return "redis+socket" + redis_url.removeprefix("unix")
    if parts.scheme == "rediss":
        return parts._replace(query=urlencode(_VERIFIED | dict(parse_qsl(parts.query)))).geturl()
    return redis_url


def oidc(issuer: str, client_id: str, secret: str, name: str) -> dict[str, Any]:
    """Make django-allauth's settings for one OpenID Connect provider, or for none if `issuer` is empty."""
    options = {"server_url": issuer.rstrip("/"), "oauth_pkce_enabled": True}
    app = {"provider_id": "sso", "name": name, "client_id": client_id, "secret": secret, "settings": options}
    provider = {"provider_class": "podbay.accounts.oidc_provider.Provider", "APPS": [app] if issuer else []}
    return {"openid_connect": provider}


def email(url: str) -> dict[str, Any]:
    """Make Django's settings for the mail server at `url`, or for sending no mail if that is empty."""
    if not url:
        return {"EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend"}
    # Here smtps means TLS from the first byte, which django-environ calls smtp+ssl.
    given = Env.email_url_config(re.sub("^smtps:", "smtp+ssl:", url))
    defaults = {"EMAIL_PORT": _SMTP_PORTS[urlsplit(url).scheme], "EMAIL_TIMEOUT": 10}
    return defaults | {name: value for name, value in given.items() if value}
