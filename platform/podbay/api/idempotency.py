"""`Idempotency-Key`: a POST that is sent again does its work once."""

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.http import HttpRequest

from podbay.accounts.models import User
from podbay.api.models import IdempotencyKey
from workspaces.access.tokens import digest
from workspaces.errors import Invalid

if TYPE_CHECKING:
    from podbay.api.auth import Request

HEADER = "Idempotency-Key"
DOCUMENTED: dict[str, Any] = {
    "parameters": [
        {
            "name": HEADER,
            "in": "header",
            "required": False,
            "schema": {"type": "string"},
            "description": "Any text. For a day, the same request with the same key is not repeated.",
        }
    ]
}


def is_repeat(request: HttpRequest, user: User) -> bool:
    """Say whether this very request has been carried out already, so that it will change nothing."""
    if not (key := request.headers.get(HEADER)):
        return False
    same_key = IdempotencyKey.objects.filter(user=user, key_digest=digest(key))
    return same_key.filter(request_digest=_digest_of(request)).exists()


def once(request: "Request", act: Callable[[], object]) -> str:
    """Call `act`, unless a request with the same key has. Give the id that it gave."""
    key = request.headers.get(HEADER)
    if not key:
        return str(act())
    request_digest = _digest_of(request)
    with transaction.atomic():
        # The key is unique, so a repeat that comes meanwhile waits here for this transaction.
        earlier, is_first = IdempotencyKey.objects.get_or_create(
            {"request_digest": request_digest}, user=request.auth, key_digest=digest(key)
        )
        if is_first:
            earlier.result_id = str(act())
            earlier.save(update_fields=["result_id"])
    if earlier.request_digest != request_digest:
        raise Invalid(
            "idempotency_key_reused", f"This {HEADER} was used for another request.", "Use a new key."
        )
    return earlier.result_id


def _digest_of(request: HttpRequest) -> str:
    return hashlib.sha256(request.get_full_path().encode() + b"\n" + request.body).hexdigest()
