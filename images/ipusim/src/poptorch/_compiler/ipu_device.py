"""The device "ipu", as the Python of forward sees it.

PyTorch cannot index a tensor that is really on that device, so below this layer every device is the CPU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from poptorch._compiler import dynamic_slices, shapes
from poptorch._compiler.shapes import CPU
from poptorch._compiler.traced import untraced

if TYPE_CHECKING:
    from poptorch._compiler.tracer import Tracer

IPU = torch.device("ipu", 0)
# What a tensor on the IPU answers.
ANSWERS: dict[Any, Any] = {
    Tensor.device.__get__: IPU,
    Tensor.is_ipu.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: IPU.index,
}
# With no device given, these make a tensor on the IPU, as functions that take no tensor do.
MAKE_ON_IPU = (torch.tensor, torch.zeros_like)
TO_CPU = (
    "Return the tensor, and go on with it outside the model. "
    "With Lightning, call self.log in a hook such as on_train_batch_end."
)


class IpuDevice(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tracer, kwargs = self._tracer, kwargs or {}
        tensors = shapes.tensor_arguments(args, kwargs)
        if func in ANSWERS and tracer.holds(args[0]):
            return ANSWERS[func]
        target = self._target(func, args, kwargs)
        if target == IPU.type:
            args, kwargs = self._on_ipu(args), self._on_ipu(kwargs)
            func = Tensor.to if func is Tensor.ipu else func
        elif target == CPU.type and tensors and func in (Tensor.to, Tensor.cpu, Tensor.type_as):
            if tracer.holds(tensors[0]):
                tracer.checker.report("moving a tensor to the CPU inside forward", TO_CPU)
            else:
                return _on_host(func, args, kwargs)
        elif (tensors or target) and not any(map(tracer.holds, tensors)):
            return _on_host(func, args, kwargs)
        elif func is Tensor.type and any(isinstance(one, type(torch.FloatTensor)) for one in args[1:]):
            remedy = "That is a type of the CPU: pass a dtype, such as torch.float32."
            tracer.checker.report(f".type(torch.{args[1].__name__})", remedy, certain=False)
        # An index list or a number that PyTorch makes into a tensor during this call belongs on the IPU.
        tracer.in_call = True
        try:
            if func is Tensor.__getitem__:
                args = dynamic_slices.taken(tracer, *args)
            return func(*args, **kwargs)
        finally:
            tracer.in_call = False

    def _target(self, func: Any, args: Any, kwargs: dict[str, Any]) -> str | None:
        """The type of the device that a call asks for."""
        if func is Tensor.cpu or func is Tensor.ipu:
            return str(func.__name__)
        asked = kwargs.get("device")
        if func in (Tensor.to, Tensor.type_as):
            others = (*args[1:], *kwargs.values())
            asked = next((one for one in others if isinstance(one, (Tensor, torch.device, str))), None)
        if isinstance(asked, Tensor):
            return IPU.type if self._tracer.holds(asked) else CPU.type
        if asked is None:
            return IPU.type if func in MAKE_ON_IPU else None
        return str(torch.device(asked).type)

    def _on_ipu(self, arguments: Any) -> Any:
        """The arguments with the host's tensors made constants, and the device as PyTorch has it."""
        if isinstance(arguments, dict):
            return dict(zip(arguments, self._on_ipu(arguments.values())))
        return [self._argument_on_ipu(argument) for argument in arguments]

    def _argument_on_ipu(self, argument: Any) -> Any:
        if isinstance(argument, Tensor):
            return argument if self._tracer.holds(argument) else self._tracer.constant(argument)
        is_ipu = isinstance(argument, (torch.device, str)) and str(argument).partition(":")[0] == IPU.type
        return CPU if is_ipu else argument


def _on_host(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    with untraced():
        return func(*args, **kwargs)
