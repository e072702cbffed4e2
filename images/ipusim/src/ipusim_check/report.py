"""What a check found, as text and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from ipusim import hardware
from ipusim.memory import Estimate
from ipusim.text import mib, printable

if TYPE_CHECKING:
    from poptorch._refusals.findings import Finding

EXIT_STATUSES = {"passed": 0, "refused": 1, "unknown": 2}
# The words of every error that is the simulator's own limit, and says nothing about the SDK.
OWN_LIMIT = " is not simulated"
CANNOT_KNOW = (
    "Whether hardware agrees. The rules are from the SDK's documentation, and were never tried on an IPU.",
    "Whether a model near the limit fits. The estimate leaves out code and exchange buffers.",
    "Speed, accuracy, or overflow in half precision. No model ran: each returned placeholders.",
    "What the program does with other arguments, later batches or real results.",
)


@dataclass(frozen=True)
class Model:
    name: str
    kind: str
    ipus: int
    replicas: int
    memory: Estimate


@dataclass
class Report:
    models: list[Model] = field(default_factory=list)
    # The most that the program holds at once.
    ipus: int = 0
    refusals: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    not_simulated: list[Finding] = field(default_factory=list)
    skipped_commands: list[str] = field(default_factory=list)
    # Why the check did not reach the program's end, if it did not.
    incomplete: str = ""

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            kind = self.refusals if finding.certain else self.warnings
            if finding.certain and OWN_LIMIT in finding.message:
                kind = self.not_simulated
            if finding not in kind:
                kind.append(finding)

    @property
    def verdict(self) -> str:
        if self.refusals:
            return "refused"
        return "unknown" if self.incomplete or self.not_simulated else "passed"

    @property
    def ipus_needed(self) -> int:
        """The smallest partition that has room for the program. A model may compile and never attach."""
        most = max([self.ipus, *(model.ipus for model in self.models)])
        return hardware.next_power_of_two(most) if most else 0


def as_json(report: Report) -> dict[str, Any]:
    def described(findings: list[Finding]) -> list[dict[str, Any]]:
        fields = ("message", "file", "line", "code", "part")
        return [{name: getattr(finding, name) for name in fields} for finding in findings]

    return {
        "verdict": report.verdict,
        "ipus": report.ipus_needed,
        "models": [_model_as_json(model) for model in report.models],
        "refusals": described(report.refusals),
        "warnings": described(report.warnings),
        "not_simulated": described(report.not_simulated),
        "skipped_commands": report.skipped_commands,
        "incomplete": report.incomplete or None,
        "cannot_know": list(CANNOT_KNOW),
    }


def _model_as_json(model: Model) -> dict[str, Any]:
    return {
        "name": model.name,
        "kind": model.kind,
        "ipus": model.ipus,
        "replicas": model.replicas,
        "fits": model.memory.fits,
        "peak_memory_bytes": model.memory.peak,
        "memory_bytes": [{**asdict(usage), "total": usage.total} for usage in model.memory.ipus],
    }


def as_text(report: Report) -> str:
    labelled = {"refused": report.refusals, "warning": report.warnings, "not simulated": report.not_simulated}
    parts = [_finding_as_text(label, one) for label, findings in labelled.items() for one in findings]
    if report.incomplete:
        parts.append(f"The check is incomplete. {report.incomplete}")
    parts += [
        _listed("Models:", map(_model_as_text, report.models)),
        _listed("These shell commands were not run:", map(printable, report.skipped_commands)),
        _listed("The check cannot know:", CANNOT_KNOW),
        _conclusion(report),
    ]
    return "\n\n".join(filter(None, parts))


def _listed(heading: str, items: Iterable[str]) -> str:
    lines = [f"  - {item}" for item in items]
    return "\n".join([heading, *lines]) if lines else ""


def _finding_as_text(label: str, finding: Finding) -> str:
    place = f"{printable(finding.file)}:{finding.line}: " if finding.file else ""
    part = f", in {printable(finding.part)}" if finding.part else ""
    details = "\n".join(filter(None, [finding.code, finding.message]))
    return f"{place}{label}{part}\n{textwrap.indent(details, '    ')}"


def _model_as_text(model: Model) -> str:
    return (
        f"{printable(model.name)}, for {model.kind}: {model.ipus} IPU(s) in {model.replicas} replica(s), "
        f"with about {mib(model.memory.peak)} of {mib(hardware.IPU_BYTES)} on the fullest"
    )


def _conclusion(report: Report) -> str:
    if report.verdict == "refused":
        return f"Refused: {len(report.refusals)} thing(s) would stop this on IPUs."
    if report.verdict == "unknown":
        return "Unknown: nothing was refused, but not everything could be checked."
    return f"Passed: nothing was refused. It needs {report.ipus_needed} IPU(s)."
