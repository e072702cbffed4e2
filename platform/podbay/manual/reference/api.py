"""Every route and object of the API, from its OpenAPI schema."""

import os
from collections.abc import Iterator
from typing import Any

from podbay.manual.reference.markup import code_list, definition, table
from podbay.services.boot import setup_django

Json = dict[str, Any]


def markdown() -> str:
    """Write a section for each group of routes, and then one for the objects that they take and give."""
    schema = _openapi_schema()
    routes: dict[str, list[str]] = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            route = f"`{method.upper()} {path.removeprefix('/api/v1')}`"
            routes.setdefault(operation["tags"][0], []).append(definition(route, *_describe_route(operation)))
    parts = []
    for tag, entries in routes.items():
        parts += [f"## {tag}", *entries]
    parts.append("## Objects")
    for name, component in sorted(schema["components"]["schemas"].items()):
        if not name.startswith("Paged") and name != "Input":  # the page's introduction describes paging
            parts += [f"### {name}", *_describe_object(component)]
    return "\n\n".join(parts)


def _openapi_schema() -> Json:
    os.environ.setdefault("PODBAY_SECRET_KEY", "unused")  # or loading the settings would make a data folder
    setup_django()
    from podbay.api.root import api

    return api.get_openapi_schema()


def _describe_route(operation: Json) -> list[str]:
    """Say in one paragraph what a route does, and in another what it takes and gives."""
    does = f"{operation['summary'].capitalize().replace('ipus', 'IPUs')}. {operation.get('description', '')}"
    takes = [*_content_types(operation.get("requestBody", {}))]
    for parameter in operation["parameters"]:
        if parameter["in"] == "query" and parameter["name"] not in ("limit", "offset"):
            takes.append(f"`?{parameter['name']}`")
        elif parameter["in"] == "header":
            takes.append(f"`{parameter['name']}`")
    answers = [answer for status, answer in operation["responses"].items() if status != "default"]
    gives = list(dict.fromkeys(name for answer in answers for name in _content_types(answer)))
    sentences = [
        f"{verb} {', '.join(names)}." for verb, names in (("Takes", takes), ("Gives", gives)) if names
    ]
    return [does, " ".join(sentences)]


def _content_types(body: Json) -> Iterator[str]:
    for media_type, content in body.get("content", {}).items():
        yield _type_of(content["schema"]) if media_type == "application/json" else f"`{media_type}`"


def _describe_object(component: Json) -> Iterator[str]:
    if "enum" in component:
        yield f"One of {code_list(component['enum'])}."
        return
    yield component.get("description", "" if "properties" in component else "Any JSON value.")
    fields = component.get("properties", {}).items()
    rows = ([f"`{name}`", _type_of(field), field.get("description", "")] for name, field in fields)
    yield table(["Field", "Type", "Meaning"], rows)


def _type_of(schema: Json) -> str:
    """Name a JSON Schema's type in a few words, with a link to any object."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        item = name.removeprefix("Paged")
        link = f"[{item}](#{item.lower()})"
        return link if item == name else f"list of {link}"
    if choices := schema.get("anyOf") or schema.get("allOf"):
        return " or ".join(map(_type_of, choices))
    if "enum" in schema:
        return code_list(schema["enum"])
    if schema.get("type") == "array":
        return f"list of {_type_of(schema['items'])}"
    return schema.get("format") or schema.get("type", "any")
