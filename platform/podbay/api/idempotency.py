"""`Idempotency-Key`: a POST that is sent again does its work once."""

import hashlib
from collections.abc import Callable
from typing import Any

from podbay.accounts import daily_changes
from podbay.api.auth import Request
from podbay.api.models import IdempotencyKey
from workspaces.access.tokens import digest
from workspaces.changes.locks import exclusive
from workspaces.errors import Invalid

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


def once(request: Request, act: Callable[[], object]) -> str:
    """The id that `act` gives, or gave the first time."""
    key = request.headers.get(HEADER)
    if not key:
        return str(act())
    request_digest = hashlib.sha256(request.get_full_path().encode() + b"\n" + request.body).hexdigest()
    with exclusive():
        earlier = IdempotencyKey.objects.filter(user=request.auth, key_digest=digest(key)).first()
        if earlier is None:
            # A start that is repeated changes nothing, but still leaves its key.
            theirs = IdempotencyKey.objects.filter(user=request.auth)
            daily_changes.check(request.auth, theirs.values_list("created_at", flat=True))
            earlier = IdempotencyKey.objects.create(
                user=request.auth, key_digest=digest(key), request_digest=request_digest, result_id=str(act())
            )
    if earlier.request_digest != request_digest:
        raise Invalid(
            "idempotency_key_reused", f"This {HEADER} was used for another request.", "Use a new key."
        )
    return earlier.result_id
