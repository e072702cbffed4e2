"""A pipeline that is given as a list of functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ipusim import schedules
from ipusim_tensorflow import placement
from ipusim_tensorflow.models.options import is_index


def stage_ipus(stages: Sequence[Any], device_mapping: Sequence[int] | None) -> tuple[int, ...]:
    if not isinstance(stages, (list, tuple)) or len(stages) < 2 or not all(map(callable, stages)):
        raise ValueError("computational_stages must be a list of at least two functions.")
    if device_mapping is None:
        return tuple(range(len(stages)))
    if len(device_mapping) != len(stages) or not all(map(is_index, device_mapping)):
        raise ValueError(
            f"device_mapping is {device_mapping!r}. Give an IPU number for each of {len(stages)} stages."
        )
    return tuple(device_mapping)


def filling_count(kind: str, stages: int, *, training: bool) -> int:
    """The batches that fill a schedule. Training takes a multiple of them, and inference at least as many."""
    if kind == schedules.SEQUENTIAL or stages == 1:
        return 1
    return 2 * stages if training and kind == schedules.GROUPED else stages


def as_list(values: Any) -> list[Any]:
    """What a stage or a loop's body returned, as the arguments of the next."""
    if values is None:
        return []
    return list(values) if isinstance(values, (list, tuple)) else [values]


def call(function: Callable[..., Any], results: Any) -> Any:
    """Call a function with a stage's results. A dictionary of them is passed by name."""
    return function(**results) if isinstance(results, dict) else function(*as_list(results))


def through(stages: Sequence[Callable[..., Any]], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call each stage with the results of the one before."""
    with placement.in_stage(0):
        results = stages[0](*args, **kwargs)
    for position, stage in enumerate(stages[1:], start=1):
        with placement.in_stage(position):
            results = call(stage, results)
    return results
