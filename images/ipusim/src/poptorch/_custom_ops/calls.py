"""poptorch.custom_op: one node of the graph, which calls the operation's equivalent on real data."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ipusim import custom_ops
from ipusim.custom_ops import Equivalent, Identifier
from poptorch._compiler.graph import dtype_name, traced_dtype
from poptorch._compiler.traced import active
from poptorch._custom_ops.equivalents import BUILT_INTO_THE_SDK, FROM_GRAPHCORES_EXAMPLES
from poptorch._errors import PYTHON, Error, translated
from poptorch._logging import advise
from poptorch._refusals import findings
from poptorch._runtime.program import OWN_OPERATIONS, held_dtype

_advise_once = functools.cache(advise)


def custom_op(
    inputs: Sequence[Tensor],
    name: str,
    domain: str,
    domain_version: int,
    example_outputs: Sequence[Tensor],
    attributes: dict[str, Any] | None = None,
) -> list[Tensor]:
    """Call a custom operation, whose results have the shapes and types of `example_outputs`."""
    identifier = Identifier(name, domain, domain_version)
    examples = [example_outputs] if isinstance(example_outputs, Tensor) else list(example_outputs)
    for what, tensors in (("inputs", inputs), ("example_outputs", examples)):
        if not isinstance(tensors, (list, tuple)) or not all(isinstance(one, Tensor) for one in tensors):
            raise Error(f"The {what} of the custom operation {name} must be a list of tensors.")
    _check_attributes(attributes or {})
    if _equivalent(identifier) is None:
        findings.reject(_no_equivalent(identifier), kind=PYTHON)
    if identifier in FROM_GRAPHCORES_EXAMPLES and not custom_ops.registered(identifier):
        _advise_once(
            f"The custom operation {identifier} runs as the one of that name in Graphcore's examples, "
            "whatever your C++ says. If yours differs, give its equivalent to ipusim.register_custom_op."
        )
    outputs = [[list(one.shape), dtype_name(traced_dtype(one.dtype))] for one in examples]
    described = json.dumps(attributes or {}, sort_keys=True)
    arguments: list[Any] = [list(identifier), list(inputs), described, outputs]
    if tracer := active():
        return tracer.call("custom_op", arguments, examples)
    _advise_once(
        f"The custom operation {name} ran on the host, where the SDK cannot run it. Test isRunningOnIpu()."
    )
    return [result.to(example.dtype) for result, example in zip(_run(*arguments), examples)]


def _check_attributes(attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        items = value if isinstance(value, (list, tuple)) else [value]
        alike = any(all(isinstance(item, kind) for item in items) for kind in (int, float, str))
        if not isinstance(key, str) or not alike:
            raise ValueError(
                f"The attribute {key!r} is {value!r}. An attribute has a string for its name, and is an "
                "int, a float, a string, or a list of one of those kinds."
            )
        if not all(item.isascii() for item in (key, *items) if isinstance(item, str)):
            raise ValueError(f"The attribute {key!r} is {value!r}. PopART takes only ASCII in attributes.")


def _equivalent(identifier: Identifier) -> Equivalent | None:
    with translated():
        own = custom_ops.registered(identifier)
    return own or BUILT_INTO_THE_SDK.get(identifier) or FROM_GRAPHCORES_EXAMPLES.get(identifier)


def _no_equivalent(identifier: Identifier) -> str:
    return (
        f"The custom operation {identifier} is not simulated: the simulator cannot run compiled Poplar code. "
        f"Write it as a Python function under @ipusim.register_custom_op{tuple(identifier)}, in the "
        "program or in a file that IPUSIM_CUSTOM_OPS names."
    )


def _run(names: list[Any], inputs: list[Tensor], attributes: str, outputs: list[Any]) -> list[Tensor]:
    identifier = Identifier(*names)
    equivalent = _equivalent(identifier)
    if equivalent is None:  # a loaded executable may name one that this process lacks
        raise Error(_no_equivalent(identifier))
    returned = equivalent(*map(_as_argument, inputs), **json.loads(attributes))
    results = list(returned) if isinstance(returned, (list, tuple)) else [returned]
    found = [list(one.shape) if isinstance(one, Tensor) else type(one).__name__ for one in results]
    expected = [shape for shape, _ in outputs]
    if found != expected:
        raise Error(
            f"The equivalent of the custom operation {identifier} returned {found}, but example_outputs "
            f"has tensors of the shapes {expected}. Make them agree."
        )
    return [result.to(held_dtype(dtype), copy=True) for result, (_, dtype) in zip(results, outputs)]


def _as_argument(tensor: Tensor) -> Tensor:
    """A copy that the equivalent may overwrite, in a type that all of PyTorch's operations take."""
    wider = {torch.float16: torch.float32, torch.int32: torch.int64}
    return tensor.to(wider.get(tensor.dtype, tensor.dtype), copy=True)


OWN_OPERATIONS["ipu.custom_op"] = _run
