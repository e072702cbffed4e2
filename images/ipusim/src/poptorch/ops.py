"""PopTorch's own operations. Each also works on the CPU, outside a wrapped model."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from poptorch._arguments.structures import map_tensors
from poptorch._compiler import dynamic_slices
from poptorch._compiler.graph import dtype_name, traced_dtype
from poptorch._compiler.shapes import flatten
from poptorch._compiler.traced import active
from poptorch._errors import Error, require
from poptorch._refusals import findings
from poptorch._runtime.ctc import beam_search
from poptorch._runtime.point_clouds import farthest_points, sample_counts
from poptorch._runtime.printing import FLOAT_FORMATS
from poptorch._runtime.program import host_calls
from poptorch.enums import MatMulSerializationMode, MultiConvPlanType, OverlapMode


def isRunningOnIpu() -> bool:
    """True only during the one run of forward that compiles it."""
    return active() is not None


def identity_loss(x: Tensor, reduction: str) -> Tensor:
    """Mark `x` as the loss, after reducing it by "sum", "mean" or "none"."""
    require(
        reduction in ("sum", "mean", "none"), f'reduction must be "sum", "mean" or "none", not {reduction!r}.'
    )
    loss = x if reduction == "none" else x.sum() if reduction == "sum" else x.mean()
    tracer = active()
    return tracer.mark("identity_loss", loss) if tracer else loss


def recomputationCheckpoint(*tensors: Any) -> Any:
    """Store these activations for the backward pass, and recompute those between checkpoints."""
    tracer = active()
    marked = map_tensors(tensors, lambda tensor: tracer.mark("checkpoint", tensor)) if tracer else tensors
    return marked[0] if len(marked) == 1 else marked


def ipu_print_tensor(
    tensor: Tensor,
    title: str = "",
    print_gradient: bool = True,
    summarise_threshold: int = 1000,
    edge_items: int = 3,
    max_line_width: int = 80,
    digits: int = 4,
    float_format: str = "auto",
    separator: str = ", ",
    open_bracket: str = "[",
    close_bracket: str = "]",
) -> Tensor:
    """Print a tensor each time that the IPU computes it, if the result of this call is used."""
    require(float_format in FLOAT_FORMATS, f"float_format must be one of {', '.join(FLOAT_FORMATS)}.")
    style = {
        "threshold": summarise_threshold,
        "edge_items": edge_items,
        "width": max_line_width,
        "digits": digits,
        "float_format": float_format,
        "separator": separator,
        "brackets": [open_bracket, close_bracket],
    }
    tracer = active()
    return tracer.mark("print", tensor, title, print_gradient, json.dumps(style)) if tracer else tensor


def nop(tensor: Tensor) -> Tensor:
    return tensor


def set_available_memory(tensor: Tensor, available_memory_proportion: float) -> Tensor:
    require(0 <= available_memory_proportion <= 1, "available_memory_proportion must be from 0 to 1.")
    return tensor


def set_overlap_for_input(input_tensors: Any, mode: OverlapMode) -> Any:
    require(isinstance(mode, OverlapMode), f"Expected a poptorch.OverlapMode, not {mode!r}.")
    if mode != OverlapMode.NoOverlap and (tracer := active()):
        options = tracer.options
        if not options.TensorLocations.io_tiles or options.execution_strategy["kind"] == "pipelined":
            tracer.checker.report(
                "overlapped I/O in a pipeline, or with no I/O tiles",
                "Call TensorLocations.numIOTiles(), and choose ShardedExecution or a phased strategy.",
                certain=False,
            )
    return input_tensors


def set_overlap_for_output(output_tensors: Any, mode: OverlapMode) -> Any:
    return set_overlap_for_input(output_tensors, mode)


class _Hint:
    """A context that tunes or labels the SDK's compiler, and leaves values unchanged."""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class Attribute(_Hint):
    def __init__(self, **attributes: dict[str, str]) -> None:
        pass


class MultiConv(_Hint):
    def _tune(self, value: Any) -> MultiConv:
        return self

    availableMemoryProportions = partialsTypes = enableConvDithering = _tune
    perConvReservedTiles = cycleBackOff = _tune

    def planType(self, value: MultiConvPlanType) -> MultiConv:
        require(
            isinstance(value, MultiConvPlanType), f"Expected a poptorch.MultiConvPlanType, not {value!r}."
        )
        return self


def serializedMatMul(
    lhs: Tensor, rhs: Tensor, mode: MatMulSerializationMode, factor: int = 0, keep_precision: bool = False
) -> Tensor:
    require(isinstance(mode, MatMulSerializationMode), f"Expected a MatMulSerializationMode, not {mode!r}.")
    if mode is not MatMulSerializationMode.Disabled and factor > 0:
        rows = lhs.shape[-2] if lhs.dim() > 1 else 1
        size = (rows, lhs.shape[-1], rhs.shape[-1])[mode]
        if size % factor and isRunningOnIpu():
            raise Error(
                f"The factor {factor} must divide the size of {mode.name}, {size}.", "popart_exception"
            )
    return torch.matmul(lhs, rhs)


def _same_layout(first: Sequence[Tensor], second: Sequence[Tensor]) -> bool:
    return [(one.shape, one.dtype) for one in first] == [(one.shape, one.dtype) for one in second]


def _check_tensor_list(name: str, tensors: object) -> None:
    if not isinstance(tensors, list) or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise ValueError(f"{name} must be a list of tensors.")


def for_loop(count: int, body: Callable[..., Any], inputs: list[Tensor]) -> list[Tensor]:
    """Run `body` `count` times, each on the results of the last. It is traced once."""
    _check_tensor_list("The inputs of for_loop", inputs)
    tracer = active()
    if tracer is None:
        for _ in range(count):
            inputs = flatten(body(*inputs))
        return inputs
    traced, results = tracer.trace_body(body, inputs)
    if not _same_layout(inputs, results):
        raise Error(
            f"The body of for_loop must return tensors like its inputs, {inputs}, but gave {results}."
        )
    return tracer.call("for_loop", [int(count), inputs], results, [traced])


def cond(
    condition: Tensor,
    then_body: Callable[..., Any],
    then_inps: list[Tensor],
    else_body: Callable[..., Any],
    else_inps: list[Tensor],
) -> list[Tensor]:
    """Run one of two bodies, chosen on the device. For inference only."""
    _check_tensor_list("then_inps", then_inps)
    _check_tensor_list("else_inps", else_inps)
    tracer = active()
    if tracer is None or not isinstance(condition, Tensor):
        return flatten(then_body(*then_inps) if condition else else_body(*else_inps))
    if tracer.training:
        raise Error("poptorch.cond works only in inference. In training, use torch.where.")
    then_traced, results = tracer.trace_body(then_body, then_inps)
    else_traced, others = tracer.trace_body(else_body, else_inps)
    if not _same_layout(results, others):
        raise Error(
            f"Both bodies of cond must return the same shapes and types, but gave {results} and {others}."
        )
    return tracer.call("cond", [condition, then_inps, else_inps], results, [then_traced, else_traced])


def dynamic_slice(tensor: Tensor, dim: int, start: Tensor, size: int, step: int) -> Tensor:
    """`tensor[start : start + size : step]` along `dim`, where `start` is known only at run time."""
    if tracer := active():
        dynamic_slices.check_size(tracer, tensor.shape[dim], size, step)
    return tensor.index_select(dim, dynamic_slices.rows(tensor.shape[dim], start, size, step))


def dynamic_update(input: Tensor, src: Tensor, dim: int, start: Tensor, size: int) -> Tensor:
    """A copy of `input` with `src` written along `dim` from `start`."""
    if src.dim() != input.dim() or src.dtype != input.dtype or src.shape[dim] != size:
        raise Error(f"src must have the rank and type of input, and size {size} along dimension {dim}.")
    rows = dynamic_slices.rows(input.shape[dim], start, size, 1)
    return input.scatter(dim, rows.expand_as(src.transpose(dim, -1)).transpose(dim, -1), src)


def ctc_beam_search_decoder(
    probs: Tensor, lengths: Tensor, blank: int = 0, beam_width: int = 100, top_paths: int = 1
) -> list[Tensor]:
    """Decode log probabilities [time, batch, classes] into paths' scores, lengths and labels."""
    require(probs.dim() == 3, "probs must have the shape [time, batch, classes].")
    tracer = active()
    if tracer is None:
        return beam_search(probs, lengths, blank, beam_width, top_paths)
    time, batch, _ = probs.shape
    with tracer.paused():
        paths = torch.empty(batch, top_paths, dtype=torch.int64)
        like = [paths.to(probs.dtype), paths, torch.empty(batch, top_paths, time, dtype=torch.int64)]
    return tracer.call("ctc_beam_search", [probs, lengths, blank, beam_width, top_paths], like)


class CPU:
    """Runs a function on the host in the middle of the graph, on every call. For inference only."""

    def __init__(self, layer_to_call: Callable[..., Any], ID: str) -> None:
        self._function = layer_to_call
        self._id = ID
        host_calls[ID] = self

    def __call__(self, *inputs: Tensor) -> Any:
        tracer = active()
        if tracer is None:
            return self._function(*inputs)
        if tracer.training:
            raise Error("poptorch.CPU works only in inference: no gradient passes through the host.")
        if tracer.graph.host_functions.setdefault(self._id, self._function) != self._function:
            findings.reject(
                f"Two poptorch.CPU objects with different functions have the ID {self._id!r}. "
                "Give each its own.",
                tracer.location,
            )
        with tracer.paused():
            sample = self._function(*(torch.zeros(tensor.shape, dtype=tensor.dtype) for tensor in inputs))
        like = flatten(sample)
        types = [[dtype_name(traced_dtype(tensor.dtype)) for tensor in tensors] for tensors in (inputs, like)]
        results = tracer.call("host_call", [self._id, inputs, *types], like)
        return results[0] if isinstance(sample, Tensor) else tuple(results)


def fps(src: Tensor, ptr: list[int], ratio: float = 0.5, random_start: bool = False) -> Tensor:
    """Sample a share of each cloud's points, the farthest first. `ptr` has the bounds of the clouds."""
    require(
        isinstance(src, Tensor) and src.dim() == 2, "src must be a tensor of the shape [points, features]."
    )
    require(
        isinstance(ptr, list) and ptr[:1] == [0] and ptr[-1] == len(src) and ptr == sorted(ptr),
        f"ptr must be a list that rises from 0 to the number of points, {len(src)}.",
    )
    require(0 < ratio <= 1, f"ratio must be above 0 and at most 1, not {ratio}.")
    tracer = active()
    if tracer is None:
        return farthest_points(src, ptr, ratio, random_start)
    with tracer.paused():
        like = torch.empty(sum(sample_counts(ptr, ratio)), dtype=torch.int64)
    return tracer.call("farthest_points", [src, ptr, ratio, random_start], [like])[0]


def nearest(
    x: Tensor, y: Tensor, batch_x: list[int] | Tensor | None = None, batch_y: list[int] | Tensor | None = None
) -> Tensor:
    """For each point of `x`, the position of the nearest point of `y` in the same cloud."""
    x, y = x.reshape(len(x), -1).float(), y.reshape(len(y), -1).float()
    require(x.shape[1] == y.shape[1], "The points of x and y must have the same number of features.")
    clouds_x, clouds_y = (
        torch.as_tensor([0] * len(points) if batch is None else batch, device=points.device)
        for points, batch in ((x, batch_x), (y, batch_y))
    )
    distances = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
    return distances.masked_fill(clouds_x[:, None] != clouds_y, math.inf).argmin(1)
