"""Services that the operator gives as one URL: its check, and Django's or Celery's settings for it."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

from environ import Env

from workspaces import plaintext

_SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465}
_VERIFIED = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}


def check_database(url: str) -> str:
    """Refuse a remote database with no `sslmode`: libpq would verify no server, and might skip TLS."""
    parts = _split(url)
    options = dict(parse_qsl(parts.query))
    host = options.get("host") or unquote(parts.hostname or "")
    if host and not host.startswith("/") and "sslmode" not in options:
        _require_allowed(host, "add ?sslmode=verify-full&sslrootcert=FILE")
    return url


def check_redis(url: str) -> str:
    """Refuse a Redis address whose password would cross the network unencrypted."""
    parts = _split(check_hosts_redis(url))
    if parts.scheme == "redis" and parts.password:
        _require_allowed(parts.hostname or "localhost", "use rediss://")
    return url


def check_hosts_redis(url: str) -> str:
    """Check a Redis address's form. Each host decides for itself whether to go without TLS."""
    asked = dict(parse_qsl(_split(url).query)).get("ssl_cert_reqs", "required")
    if asked not in ("required", "optional", "none"):  # kombu would take anything else for none
        raise ValueError("ssl_cert_reqs must be required, optional or none")
    return url


def check_email(url: str) -> str:
    """Refuse a mail server's address that is malformed, or is remote and has no TLS."""
    parts = _split(url)
    if url and (not parts.hostname or parts.query or parts.path.strip("/")):
        raise ValueError("write smtp+tls://USER:PASSWORD@HOST:PORT, with no path and no options")
    if parts.scheme == "smtp":  # even with no password, the mail holds links that reset people's
        _require_allowed(parts.hostname or "", "use smtp+tls:// or smtps://")
    return url


def _split(url: str) -> SplitResult:
    """Split a URL, with an error of our own: the library's would quote a piece of the password."""
    try:
        parts = urlsplit(url)
        is_whole = (
            parts.port != 0 and not parts.fragment and (parts.scheme == "unix" or "@" not in parts.path)
        )
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError("it is not a URL; check its port, and write / ? # in a password as %2F %3F %23")
    return parts


def _require_allowed(host: str, secure_way: str) -> None:
    if not plaintext.is_allowed(host):
        raise ValueError(
            f"credentials could cross the network unencrypted; {plaintext.remedy(host, secure_way)}"
        )


def database(url: str, sqlite_file: Path) -> dict[str, Any]:
    """Django's settings for PostgreSQL at `url`, or for SQLite if that is empty."""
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
    """Celery's form of a Redis address. It renames `unix`, and verifies a TLS server only if told to."""
    parts = urlsplit(redis_url)
    if parts.scheme == "unix":
        return "redis+socket" + redis_url.removeprefix("unix")
    if parts.scheme == "rediss":
        return parts._replace(query=urlencode(_VERIFIED | dict(parse_qsl(parts.query)))).geturl()
    return redis_url


def oidc(issuer: str, client_id: str, secret: str, name: str) -> dict[str, Any]:
    """django-allauth's settings for one OpenID Connect provider, or for none if `issuer` is empty."""
    options = {"server_url": issuer.rstrip("/"), "oauth_pkce_enabled": True}
    app = {"provider_id": "sso", "name": name, "client_id": client_id, "secret": secret, "settings": options}
    provider = {"provider_class": "podbay.accounts.oidc_provider.Provider", "APPS": [app] if issuer else []}
    return {"openid_connect": provider}


def email(url: str) -> dict[str, Any]:
    """Django's settings for the mail server at `url`, or for sending no mail if that is empty."""
    if not url:
        return {"EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend"}
    # Here smtps means TLS from the first byte, which django-environ calls smtp+ssl.
    given = Env.email_url_config(re.sub("^smtps:", "smtp+ssl:", url))
    defaults = {"EMAIL_PORT": _SMTP_PORTS[urlsplit(url).scheme], "EMAIL_TIMEOUT": 10}
    return defaults | {name: value for name, value in given.items() if value}
