"""Annotations that place layers on IPUs."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from poptorch._compiler.traced import active
from poptorch._errors import Error
from poptorch._logging import advise
from poptorch._options.strategies import check_ipu_id


class Block:
    """Operations inside `with Block(...)` run on one IPU. Off the IPU it does nothing."""

    def __init__(self, user_id: str | None = None, ipu_id: int | None = None) -> None:
        self._user_id, self._ipu_id = user_id, ipu_id

    def __enter__(self) -> None:
        self.start(self._user_id, self._ipu_id)

    def __exit__(self, *exception: object) -> None:
        if tracer := active():
            tracer.block = None

    @staticmethod
    def start(user_id: str | None = None, ipu_id: int | None = None) -> None:
        """Begin a block that lasts until the next."""
        if ipu_id is not None:
            check_ipu_id(ipu_id)
        if tracer := active():
            tracer.begin_block(user_id, ipu_id)

    @staticmethod
    def useAutoId() -> None:
        """Number the unnamed blocks that follow from "0"."""
        if tracer := active():
            tracer.next_auto_id = 0


@dataclass
class _StartBlock:
    user_id: str | None
    ipu_id: int | None

    def __call__(self, module: nn.Module, inputs: Any) -> None:
        Block.start(self.user_id, self.ipu_id)


def BeginBlock(layer_to_call: nn.Module, user_id: str | None = None, ipu_id: int | None = None) -> nn.Module:
    """Run this module, and all that follows until the next block, on one IPU. Returns the same module."""
    if not isinstance(layer_to_call, nn.Module):
        raise Error("BeginBlock takes a torch.nn.Module. For a function, use poptorch.BlockFunction.")
    if any(isinstance(hook, _StartBlock) for hook in layer_to_call._forward_pre_hooks.values()):
        raise Error("This module has already been assigned to a block. Call removeBlocks(model) first.")
    if ipu_id is not None:
        check_ipu_id(ipu_id)
    if getattr(layer_to_call.forward, "__func__", None) is nn.Module.forward:
        advise(
            f"BeginBlock on a {type(layer_to_call).__name__} places nothing, because a block begins when its "
            "module is called. Give it the first layer inside instead."
        )
    layer_to_call.register_forward_pre_hook(_StartBlock(user_id, ipu_id))
    return layer_to_call


def BlockFunction(user_id: str | None = None, ipu_id: int | None = None) -> Callable[..., Any]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def in_block(*args: Any, **kwargs: Any) -> Any:
            with Block(user_id, ipu_id):
                return function(*args, **kwargs)

        return in_block

    return decorate


def removeBlocks(module: nn.Module) -> None:
    for layer in module.modules():
        hooks = layer._forward_pre_hooks
        for key in [key for key, hook in hooks.items() if isinstance(hook, _StartBlock)]:
            del hooks[key]


def module_repr(module: nn.Module) -> str:
    """What print(module) shows, with the block that begins at each layer."""
    lines = module.extra_repr().splitlines()
    lines += [
        f"({name}): {module_repr(child)}" for name, child in module._modules.items() if child is not None
    ]
    inside = "".join(lines)
    if module._modules or len(lines) > 1:
        inside = "\n" + textwrap.indent("\n".join(lines), "  ") + "\n"
    hooks = [hook for hook in module._forward_pre_hooks.values() if isinstance(hook, _StartBlock)]
    blocks = "".join(f"BeginBlock(user_id={hook.user_id}, ipu_id={hook.ipu_id}) " for hook in hooks)
    return f"{blocks}{module._get_name()}({inside})"
