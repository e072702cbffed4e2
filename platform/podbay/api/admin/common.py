"""What the administrators' routes share."""

from ninja import Field

from podbay.api.conventions import Body


class Reason(Body):
    reason: str | None = Field(None, description="One line, which the sessions' owners see.")


def reason_in(body: Reason | None) -> str:
    return (body and body.reason) or ""
