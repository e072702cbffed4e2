"""Refusals that a person can act on: a stable code, what happened, and what to try."""


class ExplainedError(Exception):
    """An error whose message gives the cause and the remedy, so a command shows it with no traceback."""


class Refusal(ExplainedError):
    status = 400

    def __init__(self, code: str, detail: str, remedy: str, *, field: str | None = None) -> None:
        super().__init__(f"{detail} {remedy}")
        self.code = code
        self.detail = detail
        self.remedy = remedy
        self.field = field


class Invalid(Refusal):
    """The request can never succeed as it is written."""

    status = 422


class Conflict(Refusal):
    """The request does not fit the present state of things."""

    status = 409


class OverQuota(Refusal):
    status = 403


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404

    def __init__(self, what: str) -> None:
        super().__init__(
            "not_found", f"There is no such {what}.", "Check the address, and which account you are using."
        )
