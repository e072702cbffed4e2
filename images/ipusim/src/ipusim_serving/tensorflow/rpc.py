"""TensorFlow Serving's gRPC methods. The REST API answers for status and metadata with these too."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2, predict_pb2

from ipusim_serving import server
from ipusim_serving.errors import InvalidArgument, TooLarge
from ipusim_serving.tensorflow.model import Model, Version

NO_LABELS = "Versions have no labels here. Ask for one by its number."
# The field of a TensorProto for each type. Callers read these, where tf.make_tensor_proto fills none.
FIELDS = {
    tf.float32: "float_val",
    tf.float64: "double_val",
    tf.float16: "half_val",
    **dict.fromkeys((tf.int8, tf.int16, tf.int32, tf.uint8, tf.uint16), "int_val"),
    tf.int64: "int64_val",
    tf.uint32: "uint32_val",
    tf.uint64: "uint64_val",
    tf.bool: "bool_val",
    tf.string: "string_val",
}


class Service:
    def __init__(self, model: Model) -> None:
        self.model = model

    def methods(self) -> server.Methods:
        return {
            "tensorflow.serving.PredictionService/Predict": (predict_pb2.PredictRequest, self._predict),
            "tensorflow.serving.PredictionService/GetModelMetadata": (
                get_model_metadata_pb2.GetModelMetadataRequest,
                self._get_metadata,
            ),
            "tensorflow.serving.ModelService/GetModelStatus": (
                get_model_status_pb2.GetModelStatusRequest,
                self._get_status,
            ),
        }

    def status(self, name: str, version: str | None) -> Any:
        """That of one version, or of all if none is asked for."""
        found, response = self.model.find(name, version), get_model_status_pb2.GetModelStatusResponse()
        for number in [found.number] if version else reversed(self.model.versions):
            response.model_version_status.add(version=number, state="AVAILABLE", status={})
        return response

    async def _get_status(self, request: Any) -> Any:
        return self.status(*_asked(request.model_spec))

    async def _get_metadata(self, request: Any) -> Any:
        version = self.model.find(*_asked(request.model_spec))
        if set(request.metadata_field) != {"signature_def"}:
            raise InvalidArgument('Set metadata_field to ["signature_def"], which is all that a model has.')
        return metadata(request.model_spec.name, version)

    async def _predict(self, request: Any) -> Any:
        version = self.model.find(*_asked(request.model_spec))
        signature = version.signature(request.model_spec.signature_name)
        signature.check_names(request.inputs)
        inputs = {
            name: _array(name, request.inputs[name], one.dtype) for name, one in signature.inputs.items()
        }
        response = predict_pb2.PredictResponse(model_spec=_spec(request.model_spec.name, version))
        response.model_spec.signature_name = signature.name
        for name, array in (await signature.predict(inputs, request.output_filter)).items():
            _fill(response.outputs[name], array, signature.outputs[name].dtype)
        return response


def metadata(name: str, version: Version) -> Any:
    response = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=_spec(name, version))
    signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=version.definitions)
    response.metadata["signature_def"].Pack(signatures)
    return response


def _spec(name: str, version: Version) -> dict[str, Any]:
    return {"name": name, "version": {"value": version.number}}


def _asked(spec: Any) -> tuple[str, str | None]:
    """The model's name and the version in a ModelSpec."""
    if spec.version_label:
        raise InvalidArgument(NO_LABELS)
    return spec.name, str(spec.version.value) if spec.HasField("version") else None


def _array(name: str, tensor: Any, dtype: tf.DType) -> np.ndarray:
    if tensor.dtype != dtype.as_datatype_enum:
        raise InvalidArgument(f"The input '{name}' has the wrong type. The model takes {dtype.name}.")
    shape = [dimension.size for dimension in tensor.tensor_shape.dim]
    misfit = InvalidArgument(f"The data of the input '{name}' does not fit its shape, {shape}.")
    if min(shape, default=0) < 0:
        raise misfit
    # One value may stand for a tensor of any size.
    if math.prod(shape) * np.dtype(dtype.as_numpy_dtype).itemsize > server.MAX_BODY:
        raise TooLarge(server.TOO_LARGE)
    # TensorFlow would make up the missing values, and so answer for data that nobody sent.
    if not tensor.tensor_content and dtype in FIELDS:
        count = len(getattr(tensor, FIELDS[dtype]))
        if count not in (1, math.prod(shape)):
            raise misfit
    try:
        return tf.make_ndarray(tensor)
    except (ValueError, TypeError, OverflowError):
        raise misfit from None


def _fill(tensor: Any, array: np.ndarray, dtype: tf.DType) -> None:
    if dtype not in FIELDS:
        tensor.CopyFrom(tf.make_tensor_proto(array))
        return
    tensor.dtype = dtype.as_datatype_enum
    tensor.tensor_shape.CopyFrom(tf.TensorShape(array.shape).as_proto())
    values = array.reshape(-1)
    getattr(tensor, FIELDS[dtype]).extend(
        (values.view(np.uint16) if dtype == tf.float16 else values).tolist()
    )
