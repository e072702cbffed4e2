"""Services that the operator gives as one URL: its check, and Django's or Celery's settings for it."""

from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

from workspaces import plaintext

_VERIFIED = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}


def check_database(url: str) -> str:
    """Left to itself, libpq verifies no server, and goes without TLS if the server says so."""
    parts = _split(url)
    options = dict(parse_qsl(parts.query))
    host = options.get("host") or unquote(parts.hostname or "")
    if host and not host.startswith("/") and "sslmode" not in options:
        _require_allowed(host, "add ?sslmode=verify-full&sslrootcert=FILE")
    return url


def check_redis(url: str) -> str:
    parts = _split(check_hosts_redis(url))
    if parts.scheme == "redis" and parts.password:
        _require_allowed(parts.hostname or "localhost", "use rediss://")
    return url


def check_hosts_redis(url: str) -> str:
    """Whether it may go without TLS is for each host to say."""
    asked = dict(parse_qsl(_split(url).query)).get("ssl_cert_reqs", "required")
    if asked not in ("required", "optional", "none"):  # kombu would take anything else for none
        raise ValueError("ssl_cert_reqs must be required, optional or none")
    return url


def check_email(url: str) -> str:
    parts = _split(url)
    if url and (not parts.hostname or parts.query or parts.path.strip("/")):
        raise ValueError("write smtp+tls://USER:PASSWORD@HOST:PORT, with no path and no options")
    if parts.scheme == "smtp":  # even with no password, the mail holds links that reset people's
        _require_allowed(parts.hostname or "", "use smtp+tls:// or smtps://")
    return url


def _split(url: str) -> SplitResult:
    """The library's own errors would quote a piece of the password."""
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
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": unquote(parts.path.lstrip("/")),
        "USER": unquote(parts.username or ""),
        "PASSWORD": unquote(parts.password or ""),
        "HOST": unquote(parts.hostname or ""),
        "PORT": parts.port or "",
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {
            "connect_timeout": 5,
            "pool": {"min_size": 1, "max_size": 10, "timeout": 30, "reconnect_timeout": 5},
            **dict(parse_qsl(parts.query)),
        },
    }


def celery_broker(redis_url: str) -> str:
    """Kombu has its own name for Redis on a Unix socket, and verifies a TLS server only if told to."""
    parts = urlsplit(redis_url)
    if parts.scheme == "unix":
        return "redis+socket" + redis_url.removeprefix("unix")
    if parts.scheme == "rediss":
        return parts._replace(query=urlencode(_VERIFIED | dict(parse_qsl(parts.query)))).geturl()
    return redis_url


def oidc(issuer: str, client_id: str, secret: str, name: str) -> dict[str, Any]:
    options = {"server_url": issuer.rstrip("/"), "oauth_pkce_enabled": True}
    app = {"provider_id": "sso", "name": name, "client_id": client_id, "secret": secret, "settings": options}
    provider = {"provider_class": "podbay.accounts.oidc_provider.Provider", "APPS": [app] if issuer else []}
    return {"openid_connect": provider}


def email(url: str) -> dict[str, Any]:
    if not url:
        return {"EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend"}
    parts = urlsplit(url)
    return {
        "EMAIL_HOST": parts.hostname,
        "EMAIL_PORT": parts.port or {"smtp": 25, "smtp+tls": 587, "smtps": 465}[parts.scheme],
        "EMAIL_HOST_USER": unquote(parts.username or ""),
        "EMAIL_HOST_PASSWORD": unquote(parts.password or ""),
        "EMAIL_USE_TLS": parts.scheme == "smtp+tls",
        "EMAIL_USE_SSL": parts.scheme == "smtps",
        "EMAIL_TIMEOUT": 10,
    }
