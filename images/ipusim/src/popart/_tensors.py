"""The types and shapes of tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from popart._errors import Partial, needed, popart_exception

NUMPY_TYPES = {
    "FLOAT": "float32",
    "FLOAT16": "float16",
    "DOUBLE": "float64",
    "BOOL": "bool",
    **{f"{kind}{bits}".upper(): f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
# Before the name of a tensor, it names its gradient.
GRADIENT = "Gradient___"
NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32"}


class TensorInfo(Partial):
    def __init__(self, dataType: Any, shape: Sequence[int] | None = None) -> None:
        if shape is None:  # an array
            dataType, shape = dataType.dtype.name, dataType.shape
        names = [name for name, other in NUMPY_TYPES.items() if str(dataType) in (name, other, other.upper())]
        if not names:
            raise popart_exception(f"Unknown data type {dataType!r}. Use one of {', '.join(NUMPY_TYPES)}.")
        self._type, self._shape = names[0], [int(size) for size in shape]

    def __repr__(self) -> str:
        return f"{self._type} {self._shape}"

    def data_type(self) -> str:
        return self._type

    def data_type_lcase(self) -> str:
        return NUMPY_TYPES[self._type]

    def shape(self) -> list[int]:
        return list(self._shape)

    @property
    def _on_ipu(self) -> str:
        return NARROWED.get(self.data_type_lcase(), self.data_type_lcase())

    @property
    def _bytes(self) -> int:
        return math.prod(self._shape) * needed("numpy").dtype(self._on_ipu).itemsize

    def _value_info(self, name: str) -> Any:
        onnx = needed("onnx")
        return onnx.helper.make_tensor_value_info(name, getattr(onnx.TensorProto, self._type), self._shape)


class InputShapeInfo(Partial):
    """Shapes for the inputs that a model leaves open."""

    def __init__(self) -> None:
        self._infos: dict[str, TensorInfo] = {}

    def add(self, tensorId: str, tensorInfo: TensorInfo) -> None:
        self._infos[tensorId] = tensorInfo


def infos_of(model: Any) -> dict[str, TensorInfo]:
    """Every tensor of an ONNX model whose shape can be inferred."""
    onnx = needed("onnx")
    try:
        graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    except onnx.shape_inference.InferenceError as error:
        raise popart_exception(f"The model's shapes do not agree: {error}") from None
    type_name = onnx.TensorProto.DataType.Name
    found = {one.name: TensorInfo(type_name(one.data_type), one.dims) for one in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(size.HasField("dim_value") for size in tensor.shape.dim):
            found[value.name] = TensorInfo(
                type_name(tensor.elem_type), [s.dim_value for s in tensor.shape.dim]
            )
    return found
