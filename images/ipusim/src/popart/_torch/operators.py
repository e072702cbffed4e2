"""ONNX's operators as PyTorch functions, which take inputs by position and attributes by name.

A list that is an attribute in one opset and an input in another is one parameter. A function that has
`opset` or `outputs` is given the model's opset, or the number of its node's outputs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.nn import functional

from popart._torch import spatial

Operator = Callable[..., Any]


def held(array: Any) -> Tensor:
    """An array as the device holds it. Half is float32 whose values are all float16's."""
    tensor = torch.tensor(array)
    return tensor.float() if tensor.dtype == torch.half else tensor


def _ints(values: Tensor | Sequence[int] | None) -> list[int]:
    return values.tolist() if isinstance(values, Tensor) else list(values or ())


def _div(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = a.T if transA else a, b.T if transB else b
    return alpha * (a @ b) if c is None else torch.addmm(c, a, b, alpha=alpha, beta=beta)


def _softmax(function: Operator) -> Operator:
    def softmax(x: Tensor, *, opset: int, axis: int | None = None) -> Tensor:
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        return function(_flatten(x, axis=1 if axis is None else axis), 1).reshape(x.shape)

    return softmax


def _reduction(function: Operator) -> Operator:
    def reduce(x: Tensor, axes: Any = None, *, keepdims: int = 1) -> Tensor:
        return function(x, _ints(axes) or list(range(x.dim())), keepdim=bool(keepdims)).to(x.dtype)

    return reduce


def _dropout(x: Tensor, ratio: Any = 0.5, training_mode: Any = False, *, opset: int) -> Tensor:
    return functional.dropout(x, float(ratio), training=opset < 12 or bool(training_mode))


def _reshape(x: Tensor, shape: Tensor) -> Tensor:
    return x.reshape([size or x.shape[at] for at, size in enumerate(_ints(shape))])


def _flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), -1)


def _squeeze(x: Tensor, axes: Any = None) -> Tensor:
    return x.squeeze() if axes is None else x.squeeze(_ints(axes))


def _unsqueeze(x: Tensor, axes: Any) -> Tensor:
    rank = x.dim() + len(axes)
    return functools.reduce(torch.unsqueeze, sorted(axis % rank for axis in _ints(axes)), x)


def _split(x: Tensor, split: Any = None, *, outputs: int, axis: int = 0) -> Sequence[Tensor]:
    return x.split(_ints(split) or -(-x.shape[axis] // outputs), axis)


def _slice(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    count = len(starts)
    for start, end, axis, step in zip(
        _ints(starts), _ints(ends), _ints(axes) or range(count), _ints(steps) or [1] * count
    ):
        if step > 0:
            x = x[(slice(None),) * (axis % x.dim()) + (slice(start, end, step),)]
        else:  # PyTorch has no negative steps
            x = x.index_select(axis, torch.tensor(range(x.shape[axis])[start:end:step]))
    return x


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x[(slice(None),) * (axis % x.dim()) + (indices.long(),)]


def _pad(x: Tensor, pads: Any, value: Any = 0) -> Tensor:
    return spatial.padded(x, _ints(pads), float(value))


def _cast(x: Tensor, *, to: int) -> Tensor:
    return x.to(held(onnx.helper.tensor_dtype_to_np_dtype(to).type(0)).dtype)


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return x if min is None and max is None else x.clamp(min, max)


def _filled(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    return (torch.zeros(()) if value is None else value.reshape(())).expand(_ints(shape))


def _unary(function: Operator) -> Operator:
    return lambda x: function(x)


def _binary(function: Operator) -> Operator:
    return lambda a, b: function(a, b)


def _folded(function: Operator) -> Operator:
    return lambda *inputs: functools.reduce(function, inputs)


NAMED_AS_IN_TORCH = "Abs Ceil Cos Erf Exp Floor Log Neg Reciprocal Relu Sigmoid Sign Sin Sqrt Tanh"
OPERATORS: dict[str, Operator] = {
    **{name: _unary(getattr(torch, name.lower())) for name in NAMED_AS_IN_TORCH.split()},
    **{
        name: _binary(getattr(torch, name.lower()))
        for name in ("Add", "Greater", "Less", "MatMul", "Mul", "Pow", "Sub")
    },
    "And": _binary(torch.logical_and),
    "ArgMax": lambda x, *, axis=0, keepdims=1: x.argmax(axis, bool(keepdims)),
    "AveragePool": spatial.average_pool,
    "BatchNormalization": spatial.batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "Constant": lambda *, value: value,
    "ConstantOfShape": _filled,
    "Conv": spatial.convolution,
    "ConvTranspose": spatial.transposed_convolution,
    "Div": _div,
    "Dropout": _dropout,
    "Elu": lambda x, *, alpha=1.0: functional.elu(x, alpha),
    "Equal": _binary(torch.eq),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, tuple(_ints(shape)))),
    "Flatten": _flatten,
    "Gather": _gather,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.dim())), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax(list(range(2, x.dim())), keepdim=True),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Identity": lambda x: x.view_as(x),
    "InstanceNormalization": lambda x, scale, bias, *, epsilon=1e-5: functional.instance_norm(
        x, weight=scale, bias=bias, eps=epsilon
    ),
    "LeakyRelu": lambda x, *, alpha=0.01: functional.leaky_relu(x, alpha),
    "LogSoftmax": _softmax(torch.log_softmax),
    "Max": _folded(torch.maximum),
    "MaxPool": spatial.max_pool,
    "Mean": lambda *inputs: sum(inputs) / len(inputs),
    "Min": _folded(torch.minimum),
    "Not": _unary(torch.logical_not),
    "Or": _binary(torch.logical_or),
    "PRelu": lambda x, slope: torch.where(x < 0, slope * x, x),
    "Pad": _pad,
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(torch.amin),
    "ReduceSum": _reduction(torch.sum),
    "ReduceSumSquare": _reduction(lambda x, axes, keepdim: x.square().sum(axes, keepdim)),
    "Reshape": _reshape,
    "Shape": lambda x: torch.tensor(x.shape),
    "Slice": _slice,
    "Softmax": _softmax(torch.softmax),
    "Softplus": _unary(functional.softplus),
    "Split": _split,
    "Squeeze": _squeeze,
    "Sum": _folded(torch.add),
    "Tile": lambda x, repeats: x.repeat(_ints(repeats)),
    "Transpose": lambda x, *, perm=None: x.permute(perm or list(range(x.dim()))[::-1]),
    "Unsqueeze": _unsqueeze,
    "Where": lambda condition, a, b: torch.where(condition, a, b),
}
# Attributes that the functions do not take, with the values at which they change nothing.
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "allowzero": (0,),
    "auto_pad": (b"NOTSET", b"VALID"),
    "mode": (b"constant",),
    "noop_with_empty_axes": (0,),
    "select_last_index": (0,),
    "spatial": (1,),
    "storage_order": (0,),
}
