"""What the administrators' routes share."""

from podbay.api.schemas.admin import Reason


def reason_in(body: Reason | None) -> str:
    return (body and body.reason) or ""
