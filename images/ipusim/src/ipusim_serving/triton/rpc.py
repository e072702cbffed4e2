"""KServe v2 over gRPC."""

from __future__ import annotations

from typing import Any

from tritonclient.grpc import service_pb2 as messages

from ipusim_serving import server
from ipusim_serving.errors import InvalidArgument, NotFound
from ipusim_serving.triton.model import Input, refuse_extensions
from ipusim_serving.triton.repository import SERVER_METADATA, Repository

# The field of InferTensorContents for each type. FP16 has none, and comes only as raw bytes.
CONTENTS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(("INT8", "INT16", "INT32"), "int_contents"),
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "uint_contents"),
    "INT64": "int64_contents",
    "UINT64": "uint64_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    "BYTES": "bytes_contents",
}


class Service:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def methods(self) -> server.Methods:
        answers = {
            "ServerLive": self._live,
            "ServerReady": self._ready,
            "ServerMetadata": self._server_metadata,
            "RepositoryIndex": self._index,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelConfig": self._model_config,
            "ModelInfer": self._infer,
        }
        return {
            f"inference.GRPCInferenceService/{name}": (getattr(messages, f"{name}Request"), answer)
            for name, answer in answers.items()
        }

    async def _live(self, request: Any) -> Any:
        return messages.ServerLiveResponse(live=True)

    async def _ready(self, request: Any) -> Any:
        return messages.ServerReadyResponse(ready=True)

    async def _server_metadata(self, request: Any) -> Any:
        return messages.ServerMetadataResponse(**SERVER_METADATA)

    async def _index(self, request: Any) -> Any:
        return messages.RepositoryIndexResponse(models=self._repository.index())

    async def _model_ready(self, request: Any) -> Any:
        try:
            self._repository.find(request.name, request.version)
        except NotFound:
            return messages.ModelReadyResponse(ready=False)
        return messages.ModelReadyResponse(ready=True)

    async def _model_metadata(self, request: Any) -> Any:
        return messages.ModelMetadataResponse(**self._repository.metadata(request.name, request.version))

    async def _model_config(self, request: Any) -> Any:
        model = self._repository.find(request.name, request.version)
        return messages.ModelConfigResponse(config=model.config)

    async def _infer(self, request: Any) -> Any:
        model = self._repository.find(request.model_name, request.model_version)
        for tensor in (*request.inputs, *request.outputs):
            refuse_extensions(tensor.name, tensor.parameters)
        results = await model.infer(_inputs(request), [one.name for one in request.outputs])
        response = messages.ModelInferResponse(
            model_name=model.name, model_version=model.version, id=request.id
        )
        for tensor, array in results:
            response.outputs.add(name=tensor.name, datatype=tensor.datatype, shape=array.shape)
            response.raw_output_contents.append(array.tobytes())
        return response


def _inputs(request: Any) -> list[Input]:
    tensors, raw = request.inputs, request.raw_input_contents
    if raw and (len(raw) != len(tensors) or any(one.contents.ListFields() for one in tensors)):
        raise InvalidArgument(
            f"The request has {len(tensors)} input(s), and raw_input_contents for {len(raw)}. "
            "Give every input either that or its contents."
        )
    return [
        Input(one.name, one.datatype, list(one.shape), memoryview(raw[at]) if raw else _values(one))
        for at, one in enumerate(tensors)
    ]


def _values(tensor: Any) -> list[Any]:
    field = CONTENTS.get(tensor.datatype)
    if field is None or any(found.name != field for found, _ in tensor.contents.ListFields()):
        place = field or "raw_input_contents"
        raise InvalidArgument(f"The input '{tensor.name}' is {tensor.datatype}. Put its data in {place}.")
    return list(getattr(tensor.contents, field))
