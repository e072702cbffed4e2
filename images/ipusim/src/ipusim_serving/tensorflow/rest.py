"""TensorFlow Serving's REST API."""

from __future__ import annotations

import base64
import contextlib
from typing import Any

import numpy as np
from google.protobuf import json_format

from ipusim_serving import arrays, server
from ipusim_serving.errors import InvalidArgument, Unimplemented
from ipusim_serving.tensorflow import rpc
from ipusim_serving.tensorflow.signature import Signature

MAX_RANK = 32  # NumPy's
MODEL = "/v1/models/([^/:]+)(?:/versions/([^/:]+))?"


class _Handler(server.Handler):
    def initialize(self, service: rpc.Service) -> None:
        self.service = service


def _fields(message: Any) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, including_default_value_fields=True, preserving_proto_field_name=True
    )


class _Status(_Handler):
    def get(self, name: str, version: str | None) -> None:
        self.send_json(_fields(self.service.status(name, version)))


class _Metadata(_Handler):
    def get(self, name: str, version: str | None) -> None:
        fields = _fields(rpc.metadata(name, self.service.model.find(name, version)))
        del fields["metadata"]["signature_def"]["@type"]
        self.send_json(fields)


class _Labelled(_Handler):
    def get(self) -> None:
        raise InvalidArgument(rpc.NO_LABELS)

    post = get


class _Examples(_Handler):
    def post(self, name: str, version: str | None) -> None:
        raise Unimplemented("Classify and regress are not supported. Use :predict.")


class _Predict(_Handler):
    async def post(self, name: str, version: str | None) -> None:
        found = self.service.model.find(name, version)
        request = server.json_object(await self.body())
        signature_name = request.get("signature_name", "")
        if not isinstance(signature_name, str):
            raise InvalidArgument("signature_name must be a string.")
        signature = found.signature(signature_name)
        if ("instances" in request) == ("inputs" in request):
            raise InvalidArgument("The request needs either 'instances' or 'inputs', and not both.")
        if "instances" in request:
            results = await _predict(signature, _columns_of(request["instances"], signature))
            self.send_json({"predictions": _rows_of(results)})
        else:
            results = await _predict(signature, _named(request["inputs"], signature))
            self.send_json({"outputs": results if len(results) > 1 else results.popitem()[1]})


async def _predict(signature: Signature, columns: dict[str, Any]) -> dict[str, Any]:
    """Takes and returns each tensor as JSON has it."""
    signature.check_names(columns)
    inputs = {}
    for name, spec in signature.inputs.items():
        dtype = np.dtype(spec.dtype.as_numpy_dtype)
        values = _as_bytes(name, columns[name]) if dtype.kind == "O" else columns[name]
        inputs[name] = arrays.from_values(name, values, dtype)
    return {name: _as_json(name, array) for name, array in (await signature.predict(inputs)).items()}


def _is_b64(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"]


def _named(value: Any, signature: Signature) -> dict[str, Any]:
    """`value` by input name, which a request may leave out for a model with one input."""
    if isinstance(value, dict) and not _is_b64(value):
        return value
    if len(signature.inputs) != 1:
        raise InvalidArgument(f"The model takes the inputs {list(signature.inputs)}. Give each by its name.")
    return dict.fromkeys(signature.inputs, value)


def _columns_of(instances: Any, signature: Signature) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise InvalidArgument("'instances' must be a list with at least one sample.")
    rows = [_named(instance, signature) for instance in instances]
    for names in {tuple(row) for row in rows}:
        signature.check_names(names)
    return {name: [row[name] for row in rows] for name in signature.inputs}


def _rows_of(columns: dict[str, Any]) -> list[Any]:
    lengths = {len(column) if isinstance(column, list) else None for column in columns.values()}
    if None in lengths or len(lengths) > 1:
        raise InvalidArgument(
            "The model's outputs have no row for each sample. Use 'inputs', not 'instances'."
        )
    if len(columns) == 1:
        return columns.popitem()[1]
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def _as_bytes(name: str, value: Any, depth: int = 0) -> Any:
    if isinstance(value, list) and depth < MAX_RANK:
        return [_as_bytes(name, one, depth + 1) for one in value]
    try:
        if _is_b64(value):
            # Line breaks are as the base64 command writes them, and - and _ as the URL-safe alphabet has.
            return base64.b64decode("".join(str.split(value["b64"])), b"-_", validate=True)
        return value.encode() if isinstance(value, str) else value
    except (ValueError, TypeError) as error:
        raise InvalidArgument(f"The input '{name}' has a string that cannot be read: {error}.") from None


def _as_json(name: str, array: np.ndarray) -> Any:
    if array.dtype.kind == "c":
        raise InvalidArgument(f"The output '{name}' is {array.dtype}, which JSON cannot hold. Use gRPC.")
    if array.dtype.kind != "O":
        return array.tolist()
    strings = [_string(value, binary=name.endswith("_bytes")) for value in array.flat]
    return np.array(strings, object).reshape(array.shape).tolist()


def _string(value: bytes, binary: bool) -> Any:
    """Text as it is. Bytes that are marked as binary, or are no text, are in Base64."""
    if not binary:
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    return {"b64": base64.b64encode(value).decode()}


def routes(service: rpc.Service) -> server.Routes:
    handlers = {
        f"{MODEL}:predict": _Predict,
        f"{MODEL}:(?:classify|regress)": _Examples,
        f"{MODEL}/metadata": _Metadata,
        f"{MODEL}/?": _Status,
        "/v1/models/[^/]+/labels/.*": _Labelled,
    }
    return [
        *((path, handler, {"service": service}) for path, handler in handlers.items()),
        (".*", server.UnknownPath, {"hint": "To call the model, POST to v1/models/NAME:predict."}),
    ]
