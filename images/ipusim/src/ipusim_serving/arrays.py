"""Makes arrays of a request's values, and runs any number of samples on a model of one batch size."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim.serving import Run
from ipusim_serving.errors import InvalidArgument

# By NumPy's kind: the Python types that a value may have, and what to call them.
VALUES: dict[str, tuple[set[type], str]] = {
    "b": ({bool}, "true or false"),
    "i": ({int}, "whole numbers"),
    "u": ({int}, "whole numbers"),
    "f": ({int, float}, "numbers"),
    "O": ({bytes}, "strings"),
}


def from_values(name: str, values: Any, dtype: np.dtype) -> np.ndarray:
    """Nested lists as an array. NumPy alone would truncate 1.5, wrap 300, and read "1" or null as numbers."""
    if dtype.kind not in VALUES:
        raise InvalidArgument(f"The input '{name}' is {dtype}, which JSON cannot hold. Use gRPC.")
    uneven = InvalidArgument(f"The lists of the input '{name}' differ in length. Make them all the same.")
    try:
        objects = np.array(values, dtype=object)
    except ValueError:
        raise uneven from None
    found, (allowed, wanted) = set(map(type, objects.flat)), VALUES[dtype.kind]
    if list in found:
        raise uneven
    if not found <= allowed:
        wrong = next(value for value in objects.flat if type(value) not in allowed)
        raise InvalidArgument(f"The input '{name}' takes {wanted}, and has {wrong!r:.40}.")
    try:
        return _converted(objects, dtype)
    except OverflowError:
        raise InvalidArgument(f"The input '{name}' has a value outside the range of {dtype}.") from None


def _converted(objects: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        wide = objects.astype(np.float64)
        with np.errstate(over="ignore"):
            array = wide.astype(dtype)
        if (np.isinf(array) != np.isinf(wide)).any():
            raise OverflowError
        return array
    if dtype.kind in "iu" and objects.size:
        limits = np.iinfo(dtype)
        if objects.min() < limits.min or objects.max() > limits.max:
            raise OverflowError
    return objects.astype(dtype)


def run_in_batches(run: Run, arrays: list[np.ndarray], size: int) -> list[np.ndarray]:
    """Cut `arrays` into batches of `size` samples, pad the last, and join the results."""
    count = len(arrays[0])
    results = [run([_batch(array, start, size) for array in arrays]) for start in range(0, count, size)]
    return [np.concatenate(parts)[:count] for parts in zip(*results)]


def _batch(array: np.ndarray, start: int, size: int) -> np.ndarray:
    if start + size <= len(array):
        return array[start : start + size]
    # Padding repeats the last sample, where zeros might be no valid input.
    return array.take(range(start, start + size), axis=0, mode="clip")
