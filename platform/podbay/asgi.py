"""The web server's application: Django, behind a limit on request bodies.

Django reads a whole body to disk before any view can refuse it.
"""

import json
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler

from podbay import problems
from podbay.database import query
from workspaces import protocol
from workspaces.lifecycle import hosts
from workspaces.wording import size

_django = ASGIHandler()
_TRANSFERS = protocol.TRANSFER_PATH.format(id="")


async def application(scope: Any, receive: Any, send: Any) -> None:
    headers = dict(scope["headers"])
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if scope["path"].startswith(_TRANSFERS) and await _is_host(headers):
        return await _django(scope, receive, send)
    if int(headers.get(b"content-length", 0)) > limit:
        return await _refuse(send, limit)

    received = 0

    async def counted() -> Any:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            await _refuse(send, limit)
            return {"type": "http.disconnect"}
        return message

    return await _django(scope, counted, send)


async def _is_host(headers: dict[bytes, bytes]) -> bool:
    token = headers.get(b"authorization", b"").decode("latin-1").removeprefix("Bearer ")
    return await query(hosts.authenticate, token) is not None


async def _refuse(send: Any, limit: int) -> None:
    refusal = problems.TooLarge(
        "too_large", f"The request is larger than {size(limit)}.", "Send less at once."
    )
    headers = [(b"content-type", problems.CONTENT_TYPE.encode())]
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(problems.document(refusal)).encode()})
