"""Runs a program with PopTorch changed: models compile and their refusals are noted, but nothing computes."""

from __future__ import annotations

import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import poptorch
from ipusim import settings
from ipusim_check import Stop, loaders
from ipusim_check.files import FileGuard
from ipusim_check.programs import Program
from ipusim_check.report import Model, Report
from poptorch import _poplar_executor
from poptorch._arguments.batching import Collector
from poptorch._compiler.graph import Value
from poptorch._poplar_executor import PoplarExecutor
from poptorch._refusals import findings
from poptorch._runtime import hardware
from poptorch._runtime.program import held_dtype
from poptorch._runtime.session import Session

END_EARLIER = "If it has no other models, pass --models {}."


class PlaceholderSession(Session):
    """Gives results of the right shapes and types, without running the graph."""

    def _loop(
        self,
        sent: dict[int, torch.Tensor],
        changed: dict[int, torch.Tensor],
        outputs: list[Collector],
        anchors: list[tuple[str, Collector]],
        check_attached: Callable[[], None],
    ) -> None:
        for value in changed:
            changed[value].copy_(sent[value])
        wanted = list(zip(outputs, self._graph.outputs))
        wanted += [(collector, self._anchor_values[name]) for name, collector in anchors]
        for collector, value in wanted:
            tensor = _placeholder(self._graph.values[value])
            for run in range(self.batching.runs):
                collector.add(run, tensor)


def _placeholder(value: Value) -> torch.Tensor:
    """A program may divide by a float or take its logarithm, and index with an integer."""
    dtype = held_dtype(value.dtype)
    return torch.full(value.shape, 1 if dtype.is_floating_point else 0, dtype=dtype)


class DryRun:
    """One check. It changes PopTorch for the rest of the process."""

    def __init__(self, most_models: int | None, timeout: float) -> None:
        self._most_models, self._timeout = most_models, timeout
        self._report = Report()
        self._files = FileGuard()
        self._calls = 0
        self._last_compiled = 0.0

    def check(self, program: Program) -> Report:
        report = self._report
        self._change_poptorch()
        loaders.shorten_passes(lambda: self._calls)
        self._files.install()
        try:
            program(report.skipped_commands.append)
        except Stop as stop:
            report.incomplete = str(stop)
        except SystemExit as exit:
            if exit.code not in (None, 0):
                report.incomplete = f"The program exited with {exit.code!r}."
        except Exception as error:
            self._note_failure(error)
        if not report.models and not report.incomplete:
            report.incomplete = "The program compiled no PopTorch model. Give it arguments that call one."
        return report

    def _change_poptorch(self) -> None:
        _poplar_executor.Session = PlaceholderSession  # type: ignore[misc]
        hardware.uses_ipu_model = lambda options: False  # the question is about hardware
        for name, wrapper in {
            "_compile": self._compile,
            "_load": self._load,
            "attachToDevice": self._attach,
            "_checked_inputs": self._checked_inputs,
        }.items():
            _wrap(name, wrapper)

    def _compile(self, real: Any, executor: PoplarExecutor, args: Any, kwargs: Any) -> None:
        with findings.collected() as found:
            try:
                real(executor, args, kwargs)
            except Exception as error:
                found.append(_finding_of(error))
                raise Stop(f"Compiling {_describe(executor)} ended at that error.") from None
            finally:
                self._report.add(found)
        if len(self._report.models) == self._most_models:
            self._count_ipus(executor)
            raise Stop

    def _load(self, real: Any, executor: PoplarExecutor, *args: Any) -> None:
        real(executor, *args)
        self._files.results_are_placeholders = True
        self._last_compiled = time.monotonic()
        memory, replicas = executor._compiled().executable.memory, executor.options.replication_factor
        self._report.models.append(Model(_name(executor), _kind(executor), executor._ipus, replicas, memory))

    def _attach(self, real: Any, executor: PoplarExecutor) -> None:
        """Count the IPUs, and take none: those of this machine may be few, or busy."""
        self._count_ipus(executor)
        with mock.patch.object(hardware, "uses_ipu_model", return_value=True):  # which holds none
            real(executor)

    def _count_ipus(self, executor: PoplarExecutor) -> None:
        others = [one for one in _poplar_executor._executors if one is not executor and one._attached]
        needed, available = sum(one._ipus for one in (executor, *others)), settings.ipu_count()
        self._report.ipus = max(self._report.ipus, needed)
        if needed > available:
            holders = "".join(f", and {_describe(one)} holds {one._ipus}" for one in others)
            remedy = "Call detachFromDevice() on a model that is idle" if others else "Use fewer replicas"
            message = (
                f"Failed to acquire {executor._ipus} IPU(s) for {_describe(executor)}: there are {available}"
                f"{holders}. {remedy}, or ask for more IPUs."
            )
            self._report.add([findings.finding_of(poptorch.Error(message))])

    def _checked_inputs(self, real: Any, executor: PoplarExecutor, args: Any, kwargs: Any) -> Any:
        """Every call of a model passes here. Inputs that it refuses are noted, and the program goes on."""
        self._calls += 1
        if time.monotonic() - self._last_compiled > self._timeout:
            raise Stop(
                f"The program was still calling its models {self._timeout} s after the last one compiled. "
                f"{END_EARLIER.format(len(self._report.models))} Otherwise give it fewer steps, or raise "
                "--timeout."
            )
        try:
            return real(executor, args, kwargs)
        except (poptorch.Error, AssertionError) as error:
            self._report.add([_finding_of(error)])
            return []

    def _note_failure(self, error: Exception) -> None:
        finding = _finding_of(error)
        if isinstance(error, poptorch.Error) or _raised_by_poptorch(error):
            self._report.add([finding])
            self._report.incomplete = "The program ended at that error."
            return
        traceback.print_exception(type(error), error, error.__traceback__, file=sys.stderr)
        reason = f"The program failed with {finding.message}"
        if finding.file:
            reason += f"\nRaised in {finding.location}"
        if self._calls:
            reason += "\nThe check's placeholders or short epochs may be the cause. " + END_EARLIER.format(
                len(self._report.models)
            )
        self._report.incomplete = reason


def _wrap(name: str, wrapper: Any) -> None:
    """Send a method of PoplarExecutor to `wrapper`, which gets the real method first."""
    real = getattr(PoplarExecutor, name)
    setattr(PoplarExecutor, name, lambda *args: wrapper(real, *args))


def _name(executor: PoplarExecutor) -> str:
    return executor.options.model_name or type(executor._user_model).__name__


def _kind(executor: PoplarExecutor) -> str:
    return "training" if executor._training else "inference"


def _describe(executor: PoplarExecutor) -> str:
    return f"the {_kind(executor)} model {_name(executor)}"


def _finding_of(error: Exception) -> findings.Finding:
    if not isinstance(error, poptorch.Error):
        error = poptorch.Error(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__)
    return findings.finding_of(error)


def _raised_by_poptorch(error: Exception) -> bool:
    """Whether it is one of the built-in errors that PopTorch raises, as for a change to frozen Options."""
    innermost = traceback.extract_tb(error.__traceback__)[-1]
    return Path(innermost.filename).is_relative_to(Path(poptorch.__file__).parent)
