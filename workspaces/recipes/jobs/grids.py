"""The runs of a notebook or a script: one for each combination of a sweep's values."""

import csv
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from pydantic import BaseModel

from workspaces.errors import Invalid
from workspaces.protocol import Command
from workspaces.recipes.jobs import runs

MAX_RUNS = 256

Parameters = dict[str, object]
Sweep = dict[str, list[object]]


class Grid(BaseModel, frozen=True):
    """A file, and its parameters. They are text, as PostgreSQL reorders JSON and respells numbers."""

    path: str
    fixed_json: str
    sweep_json: str

    @classmethod
    def of(cls, path: str, parameters: Parameters, sweep: Sweep) -> "Grid":
        """Check what a person gave. With no sweep, there is one run."""
        runs.command_for(path, parameters)
        with _blamed_on_sweep():
            _check_sweep(path, parameters, sweep)
        return cls(path=path, fixed_json=json.dumps(parameters), sweep_json=json.dumps(sweep))

    @cached_property
    def fixed(self) -> Parameters:
        return json.loads(self.fixed_json)

    @cached_property
    def sweep(self) -> Sweep:
        return json.loads(self.sweep_json)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.sweep.values()))

    def swept_values(self, run: int) -> Parameters:
        """Give one run's combination. The last name's values change fastest."""
        chosen = {}
        for name, values in reversed(self.sweep.items()):
            run, index = divmod(run, len(values))
            chosen[name] = values[index]
        return {name: chosen[name] for name in self.sweep}

    def parameters(self, run: int) -> Parameters:
        return self.fixed | self.swept_values(run)

    def command(self, run: int) -> Command:
        return runs.command_for(self.path, self.parameters(run))


def read_sweep(lines: list[str], path: str) -> Sweep:
    """Read lines such as `lr = 0.1, 0.01`. A value with a comma goes in quotes, or all in a JSON list."""
    with _blamed_on_sweep():
        return {name: _read_values(text, path) for name, text in runs.read_assignments(lines).items()}


def _read_values(text: str, path: str) -> list[object]:
    if len(text) > runs.MAX_PARAMETERS_LENGTH:
        raise _bad("The sweep's values are too long.", "Keep them in a file, and sweep over their numbers.")
    if text.startswith("["):
        if isinstance(values := runs.read_literal(text), list):
            return values
        raise _bad(f"“{text[:100]}” is not one list.", "For values that are lists, write [[1, 2], [3, 4]].")
    [cells] = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [runs.read_value(cell.strip(), path) for cell in cells if cell.strip()]


def _check_sweep(path: str, parameters: Parameters, sweep: Sweep) -> None:
    size = 1
    for name, values in sweep.items():
        if not values:
            raise _bad(f"{name[:100]} has no values.", "Give it at least one, or leave it out.")
        if name in parameters:
            raise _bad(f"{name[:100]} is both a parameter and swept.", "Remove one of the two.")
        if (size := size * len(values)) > MAX_RUNS:
            detail = f"The sweep has more than {MAX_RUNS} combinations, which is the limit."
            raise Invalid(
                "sweep_too_large", detail, "Give fewer values, or make several sweeps.", field="sweep"
            )
    runs.command_for(path, {**parameters, **sweep})  # which is longer than any one run's
    for name, values in sweep.items():
        for value in values:
            runs.command_for(path, {name: value})


@contextmanager
def _blamed_on_sweep() -> Iterator[None]:
    try:
        yield
    except Invalid as refusal:
        refusal.field = "sweep"
        raise


def _bad(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_sweep", detail, remedy)
