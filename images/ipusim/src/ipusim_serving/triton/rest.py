"""KServe v2 over HTTP, with the extension for binary tensors."""

from __future__ import annotations

import json
from typing import Any

from google.protobuf import json_format

from ipusim_serving import server
from ipusim_serving.errors import InvalidArgument, Unimplemented
from ipusim_serving.triton.model import Input, refuse_extensions
from ipusim_serving.triton.repository import SERVER_METADATA, Repository

JSON_LENGTH = "Inference-Header-Content-Length"
MODEL = "/v2/models/([^/]+)(?:/versions/([^/]+))?"
KINDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false", int: "a whole number"}
# The fields of a model's config that have 64 bits, which protobuf writes as strings and Triton as numbers.
WIDE_FIELDS = ("dims", "shape", "versions", "max_queue_delay_microseconds", "default_timeout_microseconds")


class _Handler(server.Handler):
    def initialize(self, repository: Repository) -> None:
        self.repository = repository


class _Health(_Handler):
    def get(self, quality: str) -> None:
        self.send_json({quality: True})


class _ServerMetadata(_Handler):
    def get(self) -> None:
        self.send_json(SERVER_METADATA)


class _Index(_Handler):
    def post(self) -> None:
        self.send_json(self.repository.index())


class _ModelControl(_Handler):
    def post(self) -> None:
        raise Unimplemented("Models are loaded only at the start. Update the deployment to change them.")


class _ModelMetadata(_Handler):
    def get(self, name: str, version: str | None) -> None:
        self.send_json(self.repository.metadata(name, version))


class _ModelReady(_Handler):
    def get(self, name: str, version: str | None) -> None:
        self.send_json({"name": self.repository.find(name, version).name, "ready": True})


class _ModelConfig(_Handler):
    def get(self, name: str, version: str | None) -> None:
        config = self.repository.find(name, version).config
        fields = json_format.MessageToDict(
            config, including_default_value_fields=True, preserving_proto_field_name=True
        )
        self.send_json(_with_numbers(fields))


def _with_numbers(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_numbers(one, name) for name, one in value.items()}
    if isinstance(value, list):
        return [_with_numbers(one, key) for one in value]
    return int(value) if key in WIDE_FIELDS else value


class _Infer(_Handler):
    async def post(self, name: str, version: str | None) -> None:
        model = self.repository.find(name, version)
        request, binary = self._split(await self.body())
        answer: dict[str, Any] = {"model_name": model.name, "model_version": model.version, "outputs": []}
        if request.get("id") is not None:
            answer["id"] = _field(request, "id", str)
        all_binary = _field(_field(request, "parameters", dict, {}), "binary_data_output", bool, False)
        wanted = [_wanted(entry, all_binary) for entry in _objects(request, "outputs", [])]
        results = await model.infer(_inputs(request, binary), [name for name, _ in wanted])

        as_binary, blobs = dict(wanted), []
        for tensor, array in results:
            entry: dict[str, Any] = {"name": tensor.name, "datatype": tensor.datatype, "shape": array.shape}
            if as_binary.get(tensor.name, all_binary):
                entry["parameters"] = {"binary_data_size": array.nbytes}
                blobs.append(array.tobytes())
            else:
                entry["data"] = array.reshape(-1).tolist()
            answer["outputs"].append(entry)
        self._send(answer, blobs)

    def _split(self, body: bytes) -> tuple[dict[str, Any], memoryview]:
        """The JSON at the start of `body`, and the tensors' bytes that follow it."""
        text = self.request.headers.get(JSON_LENGTH, str(len(body)))
        if not text.isdecimal() or len(text) > 20 or int(text) > len(body):
            raise InvalidArgument(
                f"{JSON_LENGTH} is {text}, and the body has {len(body)} bytes. Give the length of its JSON."
            )
        return server.json_object(body[: int(text)]), memoryview(body)[int(text) :]

    def _send(self, answer: dict[str, Any], blobs: list[bytes]) -> None:
        if not blobs:
            self.send_json(answer)
            return
        header = json.dumps(answer).encode()
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header(JSON_LENGTH, len(header))
        for part in (header, *blobs):
            self.write(part)


def _field(entry: dict[str, Any], key: str, kind: type, default: Any = None) -> Any:
    """The value of `key`, which must be there unless it has a default."""
    value = default if entry.get(key) is None else entry[key]
    if type(value) is not kind:
        raise InvalidArgument(f"The request needs {KINDS[kind]} as '{key}', and has {json.dumps(value):.40}.")
    return value


def _objects(request: dict[str, Any], key: str, default: Any = None) -> list[dict[str, Any]]:
    entries = _field(request, key, list, default)
    if not all(isinstance(entry, dict) for entry in entries):
        raise InvalidArgument(f"Each of the request's '{key}' must be an object with a name.")
    return entries


def _wanted(entry: dict[str, Any], all_binary: bool) -> tuple[str, bool]:
    """A requested output's name, and whether to send it as bytes."""
    name, parameters = _field(entry, "name", str), _field(entry, "parameters", dict, {})
    refuse_extensions(name, parameters)
    return name, _field(parameters, "binary_data", bool, all_binary)


def _inputs(request: dict[str, Any], binary: memoryview) -> list[Input]:
    inputs = []
    for entry in _objects(request, "inputs"):
        name, parameters = _field(entry, "name", str), _field(entry, "parameters", dict, {})
        refuse_extensions(name, parameters)
        shape = _field(entry, "shape", list)
        if not all(type(size) is int for size in shape):
            raise InvalidArgument(f"The shape of the input '{name}' must be a list of whole numbers.")
        if "binary_data_size" in parameters:
            size = _field(parameters, "binary_data_size", int)
            if not 0 <= size <= len(binary):
                raise InvalidArgument(
                    f"The input '{name}' has a binary_data_size of {size}, and {len(binary)} bytes are left "
                    f"in the body. Check it and {JSON_LENGTH}."
                )
            data, binary = binary[:size], binary[size:]
        else:
            data = _field(entry, "data", list)
        inputs.append(Input(name, _field(entry, "datatype", str), shape, data))
    if len(binary):
        raise InvalidArgument(f"The body ends with {len(binary)} bytes that no binary_data_size covers.")
    return inputs


def routes(repository: Repository) -> server.Routes:
    handlers = {
        f"{MODEL}/infer": _Infer,
        f"{MODEL}/ready": _ModelReady,
        f"{MODEL}/config": _ModelConfig,
        f"{MODEL}/?": _ModelMetadata,
        "/v2/?": _ServerMetadata,
        "/v2/health/(live|ready)": _Health,
        "/v2/repository/index": _Index,
        "/v2/repository/models/[^/]+/(?:load|unload)": _ModelControl,
    }
    return [
        *((path, handler, {"repository": repository}) for path, handler in handlers.items()),
        (".*", server.UnknownPath, {"hint": "To call a model, POST to v2/models/NAME/infer."}),
    ]
