"""Horovod's collective operations on host tensors, between the instances of poprun."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from ipusim import messages
from ipusim.errors import SimulatorError

__all__ = [
    *("Average", "Sum", "init", "is_initialized", "shutdown", "rank", "size", "local_rank", "local_size"),
    *("allreduce", "allreduce_", "grouped_allreduce", "allgather", "allgather_object", "barrier"),
    *("broadcast", "broadcast_", "broadcast_object", "broadcast_optimizer_state", "broadcast_parameters"),
]


class ReduceOp(enum.Enum):
    Average = 0
    Sum = 1


Average, Sum = ReduceOp.Average, ReduceOp.Sum
_initialized = False


def init() -> None:
    global _initialized
    messages.require_no_other_launcher("horovod")
    _initialized = True


def is_initialized() -> bool:
    return _initialized


def shutdown() -> None:
    global _initialized
    _initialized = False


def _channel() -> messages.Channel:
    if not _initialized:
        raise ValueError("Horovod has not been initialized. Call hvd.init() first.")
    return messages.channel("horovod")


def rank() -> int:
    return _channel().index


def size() -> int:
    return _channel().count


def local_rank() -> int:
    return _channel().instance.local_index


def local_size() -> int:
    return _channel().instance.local_count


def barrier() -> None:
    _channel().all_gather("hvd.barrier")


def _own_copy(tensor: Tensor) -> Tensor:
    """A tensor to send. Pickling a view would send the whole of its base."""
    return tensor.detach().clone()


def _described(call: str, dtype: torch.dtype, shape: torch.Size) -> str:
    """The channel compares these, so instances that disagree on a type or a shape get an error."""
    return f"hvd.{call} on {dtype} {list(shape)}"


class _SumOfAll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        parts = _channel().all_gather(_described("allreduce", tensor.dtype, tensor.shape), _own_copy(tensor))
        return functools.reduce(torch.add, parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _SumOfAll.apply(gradient)


class _AllGather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        parts = _channel().all_gather(
            _described("allgather", tensor.dtype, tensor.shape[1:]), _own_copy(tensor)
        )
        ctx.rows = [len(part) for part in parts]
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return allreduce(gradient).split(ctx.rows)[rank()]


class _Broadcast(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, root: int) -> Tensor:
        ctx.root = root
        return _channel().broadcast(
            _described("broadcast", tensor.dtype, tensor.shape), _own_copy(tensor), root
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        average = allreduce(gradient)
        return average if rank() == ctx.root else torch.zeros_like(average), None


def allreduce(
    tensor: Tensor, average: bool | None = None, name: str | None = None, *, op: ReduceOp | None = None
) -> Tensor:
    """The average, or the sum, of every instance's tensor. An average of integers is rounded down."""
    if average is not None and op is not None:
        raise ValueError("`op` replaces `average`. Pass only one of them.")
    if op is None:
        op = Average if average is None or average else Sum
    total = _SumOfAll.apply(tensor)
    if ReduceOp(op) is Sum:
        return total
    return total / size() if total.is_floating_point() else total // size()


def allreduce_(
    tensor: Tensor, average: bool | None = None, name: str | None = None, *, op: ReduceOp | None = None
) -> Tensor:
    with torch.no_grad():
        return tensor.copy_(allreduce(tensor, average, op=op))


def grouped_allreduce(
    tensors: Iterable[Tensor],
    average: bool | None = None,
    name: str | None = None,
    *,
    op: ReduceOp | None = None,
) -> list[Tensor]:
    return [allreduce(tensor, average, op=op) for tensor in tensors]


def allgather(tensor: Tensor, name: str | None = None) -> Tensor:
    """Every instance's tensor, joined along dimension 0, in which they may differ."""
    if not tensor.dim():
        raise SimulatorError("hvd.allgather joins tensors along dimension 0. Pass tensor.reshape(1).")
    return _AllGather.apply(tensor)


def allgather_object(obj: object, name: str | None = None) -> list[Any]:
    return _channel().all_gather("hvd.allgather_object", obj)


def broadcast(tensor: Tensor, root_rank: int, name: str | None = None) -> Tensor:
    """A copy of the tensor of instance `root_rank`. The argument is left as it is."""
    return _Broadcast.apply(tensor, root_rank)


def broadcast_(tensor: Tensor, root_rank: int, name: str | None = None) -> Tensor:
    with torch.no_grad():
        return tensor.copy_(broadcast(tensor, root_rank))


def broadcast_object(obj: object, root_rank: int = 0, name: str | None = None) -> Any:
    return _channel().broadcast("hvd.broadcast_object", obj, root_rank)


def broadcast_parameters(params: Mapping[str, Tensor] | Iterable[Any], root_rank: int) -> None:
    """Overwrite a state_dict(), or a list of tensors or of named ones, with those of `root_rank`."""
    for item in sorted(params.items()) if isinstance(params, Mapping) else params:
        broadcast_(item[1] if isinstance(item, tuple) else item, root_rank)


def broadcast_optimizer_state(optimizer: torch.optim.Optimizer, root_rank: int) -> None:
    state = broadcast_object(optimizer.state_dict(), root_rank)
    if rank() != root_rank:
        optimizer.load_state_dict(state)


def __getattr__(name: str) -> object:
    if name == "DistributedOptimizer":
        remedy = "With popdist.poptorch.Options, the instances share their gradients already."
    else:
        remedy = f"These are: {', '.join(__all__)}."
    raise AttributeError(f"horovod.torch.{name} is not simulated. {remedy}")
