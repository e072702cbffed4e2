"""One signature of a SavedModel: checks a request's tensors against it, and runs them."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from ipusim_serving import arrays
from ipusim_serving.device import Device
from ipusim_serving.errors import InvalidArgument, Unimplemented


class Signature:
    def __init__(self, name: str, definition: Any, session: tf.Session, device: Device) -> None:
        self.name, self._session, self._device = name, session, device
        self.inputs, self.outputs = _specs(definition.inputs), _specs(definition.outputs)
        self._specs = [*self.inputs.values(), *self.outputs.values()]

    def check_names(self, names: Collection[str]) -> None:
        if not all(spec.name for spec in self._specs):
            raise Unimplemented(f"'{self.name}' has sparse or ragged tensors. Export it with dense ones.")
        if set(names) != set(self.inputs):
            raise InvalidArgument(
                f"The model takes the inputs {list(self.inputs)}, and the request has {sorted(names)}."
            )

    async def predict(
        self, inputs: Mapping[str, np.ndarray], wanted: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """The outputs named in `wanted`, or all of them. `inputs` have the right names and types."""
        for name in wanted:
            if name not in self.outputs:
                raise InvalidArgument(f"The model has no output '{name}', but {list(self.outputs)}.")
        results = await self._device.run(self._run_any_batch, [inputs[name] for name in self.inputs])
        return {name: one for name, one in zip(self.outputs, results) if name in wanted or not wanted}

    def _run_any_batch(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        pairs = list(zip(self.inputs.items(), inputs))
        if all(spec.shape.is_compatible_with(array.shape) for (_, spec), array in pairs):
            return self._run(inputs)
        size = self._batch_size
        for (name, spec), array in pairs:
            shape = tf.TensorShape([None]).concatenate(spec.shape[1:]) if size else spec.shape
            if not shape.is_compatible_with(array.shape):
                taken = [-1 if one is None else one for one in shape.as_list()]
                only_batch = len(taken) == array.ndim and shape[1:].is_compatible_with(array.shape[1:])
                note = " It is not padded, as its samples are not computed one by one." * only_batch
                raise InvalidArgument(
                    f"The input '{name}' has the shape {list(array.shape)}, "
                    f"and the model takes {taken}.{note}"
                )
        sizes = {name: len(array) for (name, _), array in pairs}
        if len(set(sizes.values())) > 1 or 0 in sizes.values():
            raise InvalidArgument(f"The inputs hold {sizes} samples. Give each the same number, from 1.")
        return arrays.run_in_batches(self._run, inputs, size)

    def _run(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        feeds = {spec.name: array for spec, array in zip(self.inputs.values(), inputs)}
        try:
            results = self._session.run([spec.name for spec in self.outputs.values()], feeds)
        except tf.errors.InvalidArgumentError as error:
            cause = error.message.partition("\n\t")[0]
            raise InvalidArgument(f"The model refused the request: {cause}") from None
        return [
            np.asarray(one, spec.dtype.as_numpy_dtype) for one, spec in zip(results, self.outputs.values())
        ]

    @functools.cached_property
    def _batch_size(self) -> int:
        """The fixed size that requests are padded or split to, or 0 if that could change their results."""
        sizes = {spec.shape.as_list()[0] if spec.shape.rank else None for spec in self._specs}
        size = sizes.pop()
        return size if size and not sizes and not self._mixes_samples() else 0

    def _mixes_samples(self) -> bool:
        """Whether a trial shows one sample's result to depend on another, as in a softmax of a vector.

        A SavedModel does not say that its first dimension is a batch.
        """
        random = np.random.default_rng(0)
        first = [_trial_input(spec, random) for spec in self.inputs.values()]
        second = [array.copy() for array in first]
        for array, spec in zip(second, self.inputs.values()):
            array[1::2] = _trial_input(spec, random, other=True)[1::2]
        try:
            base, again, changed = ([one[::2] for one in self._run(each)] for each in (first, first, second))
        except (InvalidArgument, tf.errors.OpError):  # it takes only real data, such as JPEG files
            return False
        return any(
            _same(one, twin) and not _same(one, other) for one, twin, other in zip(base, again, changed)
        )


def _specs(tensors: Mapping[str, Any]) -> dict[str, tf.TensorSpec]:
    """By the name that callers use: the tensor's shape and type, and its name in the graph."""
    return {
        name: tf.TensorSpec(tf.TensorShape(one.tensor_shape), one.dtype or tf.variant, one.name)
        for name, one in sorted(tensors.items())
    }


def _trial_input(spec: tf.TensorSpec, random: np.random.Generator, other: bool = False) -> np.ndarray:
    """Small values, which suit most models. With `other`, each differs from the one without."""
    shape = [size or 1 for size in spec.shape.as_list()]
    if spec.dtype == tf.string:
        return np.full(shape, b"1" if other else b"0", object)
    fractions = random.random(shape) if spec.dtype.is_floating else np.zeros(shape)
    return (fractions + other).astype(spec.dtype.as_numpy_dtype)


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    if one.dtype.kind == "f" and one.shape == other.shape:
        return np.allclose(one, other, rtol=1e-5, atol=1e-6, equal_nan=True)
    return np.array_equal(one, other)
