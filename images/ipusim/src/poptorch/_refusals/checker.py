"""Holds each operation of a trace to the tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from poptorch._compiler import shapes
from poptorch._errors import BACK_END, Error
from poptorch._refusals import findings, operations
from poptorch._refusals.decomposition import missing_steps
from poptorch._refusals.modes import MODES, Call

if TYPE_CHECKING:
    from poptorch._compiler.tracer import Tracer

HOST_TENSOR = (
    "Register it with register_buffer(), pass it to forward, or make it a constant with .to(x.device). "
    "A layer in a plain list belongs in an nn.ModuleList."
)
NO_DATA = (
    "needs a tensor's data, but forward runs only once, to be compiled, before there is any. Python branches "
    "on tensors, .item() and shapes that depend on data cannot run on an IPU."
)
INSTEAD_OF_DATA = {
    "one_hot": "Pass num_classes.",
    "bincount": "Pass a minlength that is above every value.",
    "_pack_padded_sequence": "Run the padded batch, and mask the results.",
}
# While refusals are collected, a loop such as `while tensor:` would never end.
MOST_GUESSES = 1000


class Checker:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._doubted: set[str] = set()
        self._strided_slices: set[int] = set()
        self._guesses = 0

    def report(self, what: str, remedy: str, *, certain: bool = True) -> None:
        if certain:
            findings.reject(f"The IPU does not support {what}. {remedy}", self._tracer.location)
        elif what not in self._doubted or findings.collecting():
            self._doubted.add(what)
            findings.doubt(
                f"The SDK may not support {what}, though it runs here. {remedy}", self._tracer.location
            )

    def meets_host_tensor(self, name: str, host: torch.Tensor, *, among_constants: bool) -> None:
        if among_constants:
            self.report("a CPU tensor among tensors that forward makes", HOST_TENSOR, certain=False)
        else:
            findings.reject(
                f"Expected an IPU tensor, but {name} got one of shape {list(host.shape)} that is on the CPU. "
                + HOST_TENSOR,
                self._tracer.location,
            )

    def lacks_data(self, tensor: torch.Tensor, wanted_by: str) -> torch.Tensor:
        """Refuse to read a tensor. While refusals are collected, forward goes on with ones."""
        usual = "Use torch.where, a mask or poptorch.cond, or return the tensor."
        message = f"`{wanted_by}` {NO_DATA} {INSTEAD_OF_DATA.get(wanted_by, usual)}"
        self._guesses += 1
        if self._guesses > MOST_GUESSES:
            raise Error(message, BACK_END)
        findings.reject(message, self._tracer.location)
        return torch.ones(tensor.shape, dtype=tensor.dtype)

    def check_lowered(
        self, op: Any, name: str, args: list[Any], kwargs: dict[str, Any], variables: list[torch.Tensor]
    ) -> None:
        """Check that an operation, on meta tensors, is lowered or decomposes into ones that are."""
        if operations.is_lowered(name):
            return
        name = operations.plain_name(name)
        missing = missing_steps(op, args, kwargs, variables)
        if missing is None:
            self.report(f"the operation aten::{name}", operations.USUAL_REMEDY, certain=False)
        elif missing:
            step = missing[0]
            what = f"the operation aten::{step}" + ("" if step == name else f", a step of {name}")
            self.report(what, operations.REMEDIES.get(step, operations.USUAL_REMEDY))

    def check_modes(
        self, name: str, arguments: dict[str, Any], writes: list[torch.Tensor], result: Any
    ) -> None:
        name, tracer = operations.plain_name(name), self._tracer
        reads, results = shapes.tensor_arguments([], arguments), shapes.tensor_arguments(result, {})
        call = Call(arguments, reads, writes, results, tracer.is_constant, self._is_strided_slice)
        for mode in MODES:
            if (not mode.operations or name in mode.operations) and mode.applies(call):
                self.report(mode.what, mode.remedy, certain=mode.certain)

    def note_views(self, name: str, arguments: dict[str, Any], views: list[int]) -> None:
        """Remember which values are, or are views of, a slice with a step."""
        reads = shapes.tensor_arguments([], arguments)
        if (name == "slice" and arguments["step"] > 1) or any(map(self._is_strided_slice, reads[:1])):
            self._strided_slices.update(views)

    def _is_strided_slice(self, tensor: torch.Tensor) -> bool:
        return self._tracer.number_of(tensor) in self._strided_slices
