"""The API put together, with every error as a problem document."""

from difflib import get_close_matches
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema

from podbay.api import admin, unknown_input
from podbay.api.auth import PersonalToken
from podbay.api.routes import (
    account,
    catalog,
    deployments,
    jobs,
    members,
    projects,
    reservations,
    sessions,
    ssh,
    trash,
    workspaces,
)
from podbay.api.schemas.base import Body, Problem
from podbay.web import problems
from workspaces.errors import Invalid, NotFound, Refusal


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Any) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        content = {problems.CONTENT_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for methods in schema["paths"].values():
            for operation in methods.values():
                operation["responses"]["default"] = {"description": "A refusal", "content": content}
        return schema


api = _Api(
    title="Podbay API",
    version="1",
    description="Workspaces on simulated IPUs. Make a token under Account in the console.",
    urls_namespace="api",
    auth=PersonalToken(),
    docs=Swagger(settings={"validatorUrl": None}),
)
api.add_decorator(unknown_input.refusing, mode="view")
for _module in (
    workspaces,
    sessions,
    jobs,
    deployments,
    trash,
    projects,
    members,
    reservations,
    catalog,
    account,
    ssh,
):
    api.add_router("", _module.router)
api.add_router("/admin", admin.router)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case AuthenticationError():
            return problems.Unauthenticated()
        case ValidationError():
            return _invalid(error.errors[0])
        case Http404():
            return NotFound("route")
        case HttpError():
            return Refusal("invalid_json", "The body is not JSON.", "Send one JSON object, in UTF-8.")
    return problems.for_fault(error)


def _invalid(error: dict[str, Any]) -> Refusal:
    where = error["loc"][2:] if error["loc"][0] == "body" else error["loc"][1:]
    if not where:
        return Invalid(
            "invalid_request", "The body is missing, or is not an object.", "Send one JSON object."
        )
    field, remedy = str(where[0]), "See /api/v1/docs for what this route takes."
    if error["type"] == "extra_forbidden":
        near = get_close_matches(field, {name for body in Body.kinds() for name in body.model_fields}, n=1)
        remedy = f"Did you mean {near[0]}?" if near and near[0] != field else remedy
        return Invalid("unknown_field", f"This route has no field {field}.", remedy, field=field)
    return Invalid("invalid_request", f"{field}: {error['msg']}.", remedy, field=field)


def _answer(request: HttpRequest, error: Any) -> HttpResponse:
    return problems.response(_as_refusal(error))


for _kind in (Exception, Http404, HttpError, AuthenticationError, ValidationError):
    api.add_exception_handler(_kind, _answer)


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return problems.response(NotFound("route"))
