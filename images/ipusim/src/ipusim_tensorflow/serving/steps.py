"""The steps of an export: the one on the IPU, and the optional ones on the CPU before and after it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v2 as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


@dataclass(frozen=True)
class Step:
    function: Callable[..., Any]
    signature: Sequence[tf.TensorSpec]

    def input_names(self, skipped: int = 0) -> list[str]:
        """Those of the signature, or else of the function's parameters after the first `skipped`."""
        parameters = inspect.signature(getattr(self.function, "python_function", self.function)).parameters
        named = [name for name, one in parameters.items() if one.kind is one.POSITIONAL_OR_KEYWORD][skipped:]
        return [
            spec.name or (named[at] if at < len(named) else f"input_{at}")
            for at, spec in enumerate(self.signature)
        ]


def signature_of(name: str, function: Any, given: Any, dataset: Any = None) -> list[tf.TensorSpec]:
    """The signature of a step: the one given, a tf.function's own, or that of a data set's elements."""
    if given is not None and dataset is not None:
        raise ValueError(f"Both {name}_signature and input_dataset were given. Leave one out.")
    if dataset is not None:
        given = tf.nest.flatten(dataset.element_spec)
    signature = getattr(function, "input_signature", None) if given is None else given
    if not isinstance(signature, (tuple, list)) or not all(
        isinstance(one, tf.TensorSpec) for one in signature
    ):
        raise ValueError(
            f"{name} needs a tuple of tf.TensorSpec, not {signature!r}. "
            f"Pass {name}_signature, or decorate it with @tf.function(input_signature=...)."
        )
    return list(signature)


def traced(step: Step) -> Any:
    """The step as a graph of flat outputs."""

    def flat(*inputs: tf.Tensor) -> list[tf.Tensor]:
        return tf.nest.flatten(step.function(*inputs))

    return tf.function(flat).get_concrete_function(
        *(tf.TensorSpec(one.shape, one.dtype) for one in step.signature)
    )


def frozen(concrete: Any) -> Any:
    """A copy in which each variable is a constant of its present value."""
    return convert_variables_to_constants_v2(concrete, lower_control_flow=False, aggressive_inlining=True)


def check_fixed(what: str, tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        if not tensor.shape.is_fully_defined() or not (
            tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool
        ):
            raise ValueError(
                f"An {what} of the step on the IPU is {tensor.dtype.name} of shape {tensor.shape}, and it "
                "needs numbers of one shape. Give the batch size, and handle strings in a step on the CPU."
            )


def check_feeds(name: str, outputs: Sequence[tf.Tensor], next_name: str, inputs: Sequence[Any]) -> None:
    if len(outputs) != len(inputs) or not all(
        one.dtype == other.dtype and one.shape.is_compatible_with(other.shape)
        for one, other in zip(outputs, inputs)
    ):
        made, taken = ([f"{one.dtype.name}{one.shape}" for one in side] for side in (outputs, inputs))
        raise ValueError(f"{name} returns {made}, and {next_name} takes {taken}. Make them the same.")
