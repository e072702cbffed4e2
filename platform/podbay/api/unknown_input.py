"""Refuses query parameters and bodies that a route does not take, which Ninja would drop in silence."""

import json
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from typing import Any

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from ninja.operation import Operation

from podbay.web import problems
from workspaces.errors import Invalid


def refusing(run: Any) -> Callable[..., HttpResponseBase]:
    """Wrap an operation's `run`, so that input which it does not declare is refused first."""
    operation: Operation = run.__self__
    models = {model.__ninja_param_source__: model for model in operation.models}
    names = set(models["query"].__ninja_flatten_map__) if "query" in models else set()
    takes_body = "body" in models or "requestBody" in (operation.openapi_extra or {})

    @wraps(run)
    def checked(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            _check_query(request, names)
            if not takes_body:
                _check_no_body(request.body)
        except Invalid as refusal:
            return problems.response(refusal)
        return run(request, **arguments)

    return checked


def _check_query(request: HttpRequest, names: set[str]) -> None:
    for name, values in request.GET.lists():
        if name not in names:
            near = get_close_matches(name, names, n=1)
            remedy = f"Did you mean {near[0]}?" if near else f"It takes {', '.join(sorted(names)) or 'none'}."
            raise Invalid(
                "unknown_parameter", f"This route has no query parameter {name}.", remedy, field=name
            )
        if len(set(values)) > 1:
            raise Invalid(
                "invalid_request", f"{name} is given more than once.", "Give one value.", field=name
            )


def _check_no_body(body: bytes) -> None:
    """Accept only what clients send for nothing: no bytes, `null` or `{}`."""
    try:
        content = json.loads(body.strip() or b"null")
    except (ValueError, RecursionError):
        content = body
    if content not in (None, {}):
        field = next(iter(content)) if isinstance(content, dict) else None
        raise Invalid(
            "unknown_field", "This route takes no body.", "Send none; see /api/v1/docs.", field=field
        )
