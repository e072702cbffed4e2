"""Follows PyTorch's decomposition of an operation, to find the steps that the SDK cannot lower."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from poptorch._compiler import shapes
from poptorch._refusals.operations import is_lowered, plain_name

# Kernels that are written with other operations, and so serve every device.
COMPOSITE = (DispatchKey.CompositeImplicitAutograd, DispatchKey.CompositeExplicitAutograd)


def missing_steps(
    op: Any, args: list[Any], kwargs: dict[str, Any], variables: Iterable[torch.Tensor]
) -> list[str] | None:
    """The names of the steps that are not lowered, or None if the decomposition cannot be followed.

    The tensors are meta tensors. A step that reads none of `variables` is computed while compiling.
    """
    follower = _Follower(variables)
    try:
        follower.__torch_dispatch__(op, (), args, kwargs)
    except Exception:  # a kernel that wants data, which meta tensors lack
        return follower.missing or None
    return follower.missing


class _Follower(TorchDispatchMode):
    def __init__(self, variables: Iterable[torch.Tensor]) -> None:
        super().__init__()
        self.missing: list[str] = []
        # The tensors are held, so that no address is used twice.
        self._variable = {shapes.storage_of(tensor): tensor for tensor in variables}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = op._schema.name.partition("::")[2]
        tensors = shapes.tensor_arguments(args, kwargs)
        variable = shapes.is_random(op) or any(shapes.storage_of(one) in self._variable for one in tensors)
        if variable and not is_lowered(name):
            for key in COMPOSITE:
                if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key):
                    with self:
                        return op._op_dk(key, *args, **kwargs)
            self.missing.append(plain_name(name))
        result = shapes.infer(op, name, args, kwargs)
        if variable:
            self._variable.update({shapes.storage_of(t): t for t in shapes.tensor_arguments(result, {})})
        return result
