"""One logging set-up for every service: lines for people, or JSON for a collector."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message", "request", "data"}

# Libraries log addresses and request lines that they refuse. The first group of each pattern is kept.
_CREDENTIALS = [
    re.compile(pattern)
    for pattern in (
        r"\b(pb[dht]_)[\w-]{16,}",
        r"(://[^\s/:@]*:)[^\s/\"]+(?=@)",
        r"(/accounts/(?:link/\d+|password/reset/key|confirm-email)/)[\w:%-]+",
        r"([?&](?:token|ticket|code|password)=)[\w.~%-]+",
    )
]


def masked(text: str) -> str:
    """Remove tokens, one-time links and the passwords of URLs from a text."""
    for pattern in _CREDENTIALS:
        text = pattern.sub(r"\1***", text)
    return text


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return masked(super().format(record))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Write a record as one line of JSON, without credentials."""
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return masked(json.dumps(entry, default=str))


def logging_config(log_format: str) -> dict[str, Any]:
    """Give the configuration for `logging.config.dictConfig`."""
    quiet = {"level": "WARNING"}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "text": {"()": TextFormatter, "fmt": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
            "json": {"()": JsonFormatter},
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": log_format}},
        "root": {"handlers": ["stderr"], "level": "INFO"},
        "loggers": {
            "django": {"handlers": [], "propagate": True},
            "django.request": {"level": "ERROR"},  # a refused address may hold a token
            "workspaces.audit": {"level": "INFO"} if log_format == "json" else quiet,
            "celery": quiet,
            "httpx": quiet,
        },
    }
