"""Django's and Celery's settings for a service that the operator gives as one URL."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit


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
    """Kombu has its own name for Redis on a Unix socket."""
    return "redis+socket" + redis_url.removeprefix("unix") if redis_url.startswith("unix:") else redis_url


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
