"""Decides what becomes of each operation that forward calls: recorded, decomposed or computed at once.

It listens below autograd, where `linear`, `dropout` and each loss are still single operations.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ipusim_stand_ins import torch_scatter, torch_spline_conv
from poptorch._compiler import decompositions, shapes
from poptorch._compiler.custom_gradients import running_functions
from poptorch._compiler.graph import traced_dtype
from poptorch._compiler.ipu_device import IpuDevice
from poptorch._compiler.traced import Traced, active, reassigned, thread
from poptorch._compiler.tracer import DROPOUTS, Tracer
from poptorch._errors import BACK_END, Error

aten = torch.ops.aten

IN_PLACE_VIEWS = frozenset(
    {"detach_", "squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_", "as_strided_"}
)
# These take no data from a second tensor, or take it as .to() does, so it may be the host's.
READ_FROM_HOST = frozenset({"copy_", "expand_as", "view_as", "reshape_as", "result_type", "is_same_size"})
# The operations of compiled extensions that the SDK lowers, for those who install the real packages.
EXTENSIONS: dict[str, Callable[..., Any]] = {
    "torch_scatter::scatter_max": torch_scatter.scatter_max,
    "torch_scatter::scatter_min": torch_scatter.scatter_min,
    "torch_scatter::scatter_mul": torch_scatter.scatter_mul,
    "torch_spline_conv::spline_basis": torch_spline_conv.spline_basis,
    "torch_spline_conv::spline_weighting": torch_spline_conv.spline_weighting,
}


@contextlib.contextmanager
def recording(tracer: Tracer) -> Iterator[None]:
    """Send what PyTorch does in this thread to the tracer."""
    if active():
        raise Error("A wrapped model cannot be called inside forward. Wrap only the outermost model.")
    with torch.inference_mode(False), torch.enable_grad():
        below_autograd = torch._C._AutoDispatchBelowAutograd()
        thread.tracer = tracer
        try:
            with Dispatcher(tracer), IpuDevice(tracer):
                yield
        finally:
            thread.tracer = None
            del below_autograd


class Dispatcher(TorchDispatchMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer
        self._strided_groups = tracer.options._Popart.options.get("groupNormStridedChannelGrouping")

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._dispatch(op, args, kwargs or {})

    def _dispatch(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        namespace, _, name = op._schema.name.partition("::")
        if namespace == "profiler":
            return op(*args, **kwargs)
        if namespace != "aten":
            return self._decompose_foreign(op, args, kwargs)
        self._tracer.skipped_in_backward.update(running_functions())
        if name == "_has_compatible_shallow_copy_type":
            return self._allow_data_assignment(*args)
        if name == "lift_fresh" and self._tracer.in_call:
            return self._tracer.constant(args[0])
        tensors = shapes.tensor_arguments(args, kwargs)
        if tensors and not any(map(self._tracer.holds, tensors)):
            return op(*args, **kwargs)
        if name in ("to", "type_as", "_to_copy"):
            return self._cast(name, args, kwargs)
        if not all(map(self._tracer.holds, tensors)):
            args, kwargs = self._without_host_tensors(name, args, kwargs)
        if name == "scaled_dot_product_attention":
            return decompositions.attention(self._trace_step, *args, **kwargs)
        if name in decompositions.FILLS:
            return decompositions.filled(self._trace_step, name, shapes.named_arguments(op, args, kwargs))
        if name == "bincount" and len(args) == 3 and not self._tracer.is_constant(args[0]):
            return decompositions.bincount(self._trace_step, *args)
        if name == "group_norm" and self._strided_groups:
            return decompositions.strided_group_norm(self._trace_step, self._tracer.apply, *args)
        if name in IN_PLACE_VIEWS:
            return self._view_in_place(op, name, args)
        if shapes.needs_data(op, name, args, kwargs):
            return self._fold(op, name, args, kwargs)
        if not self._tracer.training and name in DROPOUTS:
            return args[0]
        return self._tracer.apply(op, name, args, kwargs)

    def _decompose_foreign(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Trace the steps of another library's operation, if it can be written with PyTorch's."""
        with self:
            result = EXTENSIONS.get(op._schema.name, op.decompose)(*args, **kwargs)
        if result is NotImplemented:
            raise Error(f"Unsupported op {op._schema.name}: it has no IPU version.", BACK_END)
        return result

    def _without_host_tensors(self, name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
        tensors = shapes.tensor_arguments(args, kwargs)
        hosts = [tensor for tensor in tensors if not self._tracer.holds(tensor)]
        if name not in READ_FROM_HOST or hosts[0] is tensors[0]:
            constants = all(
                self._tracer.is_constant(tensor) for tensor in tensors if self._tracer.holds(tensor)
            )
            written = name.endswith("_") and hosts[0] is tensors[0]
            self._tracer.checker.meets_host_tensor(name, hosts[0], among_constants=constants and not written)

        def moved(leaf: Any) -> Any:
            return (
                self._tracer.constant(leaf)
                if isinstance(leaf, torch.Tensor) and not self._tracer.holds(leaf)
                else leaf
            )

        return shapes.map_arguments(args, moved), shapes.map_arguments(kwargs, moved)

    def _trace_step(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        return self._dispatch(op, args, kwargs)

    def _allow_data_assignment(self, target: torch.Tensor, source: torch.Tensor) -> bool:
        """Asked before `target.data = source`. A host tensor left with no data would crash the process."""
        if isinstance(target, Traced) or not isinstance(source, Traced):
            return True
        raise reassigned(f"{self._tracer.state_names.get(id(target), 'a host tensor')}.data")

    def _cast(self, name: str, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
        source = args[0] if self._tracer.holds(args[0]) else self._tracer.constant(args[0])
        targets = [getattr(item, "dtype", item) for item in (*args[1:], *kwargs.values())]
        dtype = traced_dtype(next((item for item in targets if isinstance(item, torch.dtype)), source.dtype))
        flags = [item for item in args[1:] if isinstance(item, bool)]
        copy = name == "_to_copy" or kwargs.get("copy") or flags[1:] == [True]
        if dtype == source.dtype and not copy:
            return source
        return self._tracer.apply(aten._to_copy.default, "_to_copy", [source], {"dtype": dtype})

    def _view_in_place(self, op: Any, name: str, args: Any) -> torch.Tensor:
        tensor = args[0]
        if not isinstance(tensor, Traced):
            raise Error(f"{name} would reshape a parameter or buffer. Use {name[:-1]}.", BACK_END)
        overload = "int" if name == "transpose_" else op._overloadname
        view = self._tracer.apply(getattr(getattr(aten, name[:-1]), overload), name[:-1], args, {})
        tensor.number = view.number
        if name != "detach_":
            torch.Tensor.data.__set__(tensor, view)
        return tensor

    def _fold(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Compute now an operation whose result, or its shape, depends on the data."""
        wanted_by = {"is_nonzero": "if tensor:", "index": "tensor[mask]"}.get(name, name)
        constant = all(map(self._tracer.is_constant, shapes.tensor_arguments(args, kwargs)))

        def known(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            value = self._tracer.constant_value(leaf, wanted_by)
            return value.long() if value.dtype == torch.int32 and name == "one_hot" else value

        def on_ipu(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            return self._tracer.constant(leaf) if constant else self._tracer.variable(leaf.shape, leaf.dtype)

        result = op(*shapes.map_arguments(args, known), **shapes.map_arguments(kwargs, known))
        moved = shapes.map_arguments(result, on_ipu)
        return tuple(moved) if isinstance(result, tuple) else moved
