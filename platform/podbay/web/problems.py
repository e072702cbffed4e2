"""Errors as RFC 9457 problem documents."""

import errno
import logging
import secrets
from http import HTTPStatus

from django.db import InterfaceError, OperationalError
from django.http import JsonResponse

from workspaces.errors import Refusal

log = logging.getLogger(__name__)

CONTENT_TYPE = "application/problem+json"


class Unauthenticated(Refusal):
    status = 401

    def __init__(self) -> None:
        super().__init__(
            "unauthenticated",
            "The request has no valid token, or one that has expired.",
            "Send `Authorization: Bearer TOKEN`. You can make a token under Account in the console.",
        )


class WrongMethod(Refusal):
    status = 405


class TooLarge(Refusal):
    status = 413


class TooMany(Refusal):
    status = 429


class OurFault(Refusal):
    status = 500


class Unavailable(Refusal):
    status = 503


class DiskFull(Refusal):
    status = 507


def document(refusal: Refusal) -> dict[str, object]:
    """Write a refusal as a problem document (RFC 9457)."""
    return {
        "type": "about:blank",
        "title": HTTPStatus(refusal.status).phrase,
        "status": refusal.status,
        "code": refusal.code,
        "detail": refusal.detail,
        "remedy": refusal.remedy,
        "field": refusal.field,
    }


def response(refusal: Refusal) -> JsonResponse:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
    return JsonResponse(document(refusal), status=refusal.status, content_type=CONTENT_TYPE, headers=headers)


def for_fault(error: BaseException | None) -> Refusal:
    """Log what went wrong on our side, under a reference that the person can quote."""
    if _is_disk_full(error):
        log.error("The disk is full: %s", error)
        return DiskFull(
            "disk_full",
            "Disk full: Podbay has no room to store this.",
            "Ask the operator to free some space.",
        )
    if isinstance(error, OperationalError | InterfaceError):
        log.error("The database cannot be reached: %s", error)
        return Unavailable(
            "database_unavailable",
            "Podbay cannot reach its database.",
            "Try again shortly; sessions keep running.",
        )
    reference = secrets.token_hex(4)
    log.error("Fault %s", reference, exc_info=error, extra={"reference": reference})
    return OurFault(
        "internal_error",
        "Something went wrong in Podbay itself.",
        f"Try again, or quote {reference} to the operator.",
    )


def _is_disk_full(error: BaseException | None) -> bool:
    cause = error and error.__cause__  # Django wraps the database driver's error
    return (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL"
        or getattr(cause, "sqlstate", None) == "53100"
    )
