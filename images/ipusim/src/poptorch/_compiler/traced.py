"""The tensors that forward sees while it is traced, and the tracer that is making them."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.hooks import RemovableHandle

from poptorch._compiler.graph import Graph
from poptorch._errors import Error

if TYPE_CHECKING:
    from poptorch._compiler.tracer import Tracer

aten = torch.ops.aten

thread = threading.local()


def active() -> Tracer | None:
    return getattr(thread, "tracer", None)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Let PyTorch run on the host, unseen by the tracer."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


class Traced(torch.Tensor):
    """A tensor on the IPU, during the trace."""

    graph: Graph
    number: int
    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is aten._has_compatible_shallow_copy_type.default:  # asked when a view is made in place
            return True
        raise escaped()

    def __repr__(self) -> str:
        return f"tensor(<on the IPU>, size={tuple(self.shape)}, dtype={self.dtype})"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.detach().clone()

    def tolist(self) -> Any:
        return _on_host(self, "tolist").tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return _on_host(self, "numpy").numpy()

    def register_hook(self, hook: Any) -> RemovableHandle:
        tracer = active()
        if tracer is None:
            raise escaped()
        tracer.skipped_in_backward.add(f"the hook on a tensor in {tracer.location}")
        return RemovableHandle(OrderedDict())

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        if value is self:  # as in Module.to(), of a layer that forward makes
            return
        raise Error(
            "forward assigns to the .data of an activation, which the IPU cannot do. To change the value "
            "of y and keep its gradient, write y = y + (new - y).detach()."
        )


def reassigned(name: str) -> Error:
    return Error(
        f"forward reassigns {name}, but parameters and buffers stay in place on the IPU. "
        "Update it in place instead, as with copy_() or +=."
    )


def escaped() -> Error:
    return Error(
        "This tensor was made while forward was being compiled, and has no data on the host. "
        "Return it from forward, or copy it into a registered buffer."
    )


def _on_host(tensor: Traced, name: str) -> torch.Tensor:
    tracer = active()
    if tracer is None:
        raise escaped()
    with tracer.paused():
        return tracer.constant_value(tensor, name)
