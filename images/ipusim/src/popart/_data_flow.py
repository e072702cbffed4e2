"""What a run returns, and how its inputs and outputs are passed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from popart._errors import Partial, needed, popart_exception
from popart._tensors import TensorInfo


class AnchorReturnType(Partial):
    def __init__(self, anchorReturnTypeString: str, returnPeriod: int = 0) -> None:
        self._kind = anchorReturnTypeString.upper()
        if self._kind not in ("ALL", "FINAL", "SUM", "EVERYN"):
            raise popart_exception(
                f"Unknown return type {anchorReturnTypeString!r}. Use All, Final, Sum or EveryN."
            )
        if (self._kind == "EVERYN") != (returnPeriod > 0):
            raise popart_exception("EveryN, and no other return type, takes a period from 1.")
        self._period = returnPeriod or 1

    def _returned(self, batches: int, accumulation: int) -> tuple[int, ...]:
        """The dimensions of what a step returns on one replica."""
        return () if self._kind in ("FINAL", "SUM") else (batches // self._period, accumulation)

    def _returns(self, micro_batch: int, batches: int, accumulation: int) -> bool:
        if self._kind in ("FINAL", "SUM"):
            return micro_batch + 1 == batches * accumulation
        return (micro_batch // accumulation + 1) % self._period == 0


class DataFlow(Partial):
    def __init__(
        self,
        batchesPerStep: int,
        anchorTensors: Iterable[str],
        anchorReturnType: AnchorReturnType | None = None,
    ) -> None:
        if not isinstance(batchesPerStep, int) or batchesPerStep < 1:
            raise popart_exception(f"batchesPerStep must be a whole number from 1, not {batchesPerStep!r}.")
        if not isinstance(anchorTensors, dict):
            anchorTensors = dict.fromkeys(anchorTensors, anchorReturnType or AnchorReturnType("All"))
        for name, kind in anchorTensors.items():
            if batchesPerStep % kind._period:
                raise popart_exception(f"The period of {name} must divide batchesPerStep ({batchesPerStep}).")
        self._batches = batchesPerStep
        self._anchors: dict[str, AnchorReturnType] = dict(anchorTensors)

    def batchesPerStep(self) -> int:
        return self._batches

    def anchors(self) -> list[str]:
        return list(self._anchors)


def _pieces(role: str, name: str, array: Any, info: TensorInfo, count: int) -> Any:
    """An array as `count` tensors, without a copy if it is contiguous."""
    if not isinstance(array, needed("numpy").ndarray):
        raise popart_exception(f"The {role} {name} needs a NumPy array, and got {type(array).__name__}.")
    if TensorInfo(array)._on_ipu != info._on_ipu or (array.dtype.name == "float64" != info.data_type_lcase()):
        raise popart_exception(
            f"Type discrepancy for the {role} {name}: the model has {info.data_type_lcase()}, "
            f"and the array {array.dtype}. Convert it with astype()."
        )
    if array.size != count * math.prod(info.shape()):
        raise popart_exception(
            f"The {role} {name} has the shape {list(array.shape)}, but must hold {count} × {info.shape()}: "
            "one tensor for each batch of the step, on each replica."
        )
    if role == "anchor" and not array.flags.c_contiguous:
        raise popart_exception(f"The anchor {name} is not contiguous. Use session.initAnchorArrays().")
    return array.reshape(count, *info.shape())


class PyStepIO(Partial):
    """Arrays for a whole step."""

    def __init__(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        self._inputs, self._outputs = inputs, outputs

    def _read(self, name: str, info: TensorInfo, position: int, count: int) -> Any:
        return _pieces("input", name, self._inputs.get(name), info, count)[position, ...]

    def _write(self, name: str, info: TensorInfo, position: int, count: int, result: Any) -> None:
        _pieces("anchor", name, self._outputs.get(name), info, count)[position] = result


class PyStepIOCallback(Partial):
    """Functions that are asked for one tensor at a time."""

    def __init__(
        self,
        input_callback: Callable[[str, bool], Any],
        input_complete_callback: Callable[[str], None],
        output_callback: Callable[[str], Any],
        output_complete_callback: Callable[[str], None],
    ) -> None:
        self._input, self._input_complete = input_callback, input_complete_callback
        self._output, self._output_complete = output_callback, output_complete_callback

    def _read(self, name: str, info: TensorInfo, position: int, count: int) -> Any:
        # A copy, as the program may reuse its buffer once it is told that the read is complete.
        tensor = _pieces("input", name, self._input(name, False), info, 1)[0, ...].copy()
        self._input_complete(name)
        return tensor

    def _write(self, name: str, info: TensorInfo, position: int, count: int, result: Any) -> None:
        _pieces("anchor", name, self._output(name), info, 1)[0] = result
        self._output_complete(name)
