"""The OpenAPI schema describes the API that is served."""

from collections import defaultdict

from ninja.openapi.schema import OpenAPISchema

from podbay.api.root import api


def test_no_two_types_share_a_name(monkeypatch):
    """Django Ninja would let the last one stand for both."""
    meanings, add = defaultdict(list), OpenAPISchema.add_schema_definitions

    def record(schema, definitions):
        for name, definition in definitions.items():
            if definition not in meanings[name]:
                meanings[name].append(definition)
        add(schema, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", record)
    types = api.get_openapi_schema()["components"]["schemas"]
    assert not {name: each for name, each in meanings.items() if len(each) > 1}
    assert "running" in types["State"]["enum"]
    assert "exporting" in types["MoveOut"]["properties"]["state"]["enum"]
