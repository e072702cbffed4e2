"""What a job's command has measured, and what it ran. A sandbox says these, and its host passes them on."""

from typing import Annotated

from pydantic import Field, FiniteFloat

from workspaces.protocol.common import Count, Message, Text

# images/toolkit/podbay_toolkit/metrics keeps within these.
MAX_METRICS = 200
MAX_CURVES = 24
MAX_POINTS = 250
MAX_PACKAGES = 2000

Name = Annotated[Text, Field(min_length=1, max_length=100)]
Value = FiniteFloat | None  # None stands for NaN and the infinities, which JSON lacks
Points = Annotated[list[tuple[FiniteFloat, Value]], Field(max_length=MAX_POINTS)]


class Metrics(Message):
    """The last value of each number, and the course of the first few as pairs of a step and a value."""

    last: dict[Name, Value] = Field({}, max_length=MAX_METRICS)
    curves: dict[Name, Points] = Field({}, max_length=MAX_CURVES)
    bad_lines: Count = 0


class Provenance(Message):
    """The files and the packages that a command began with."""

    commit: str = Field("", pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?$")
    has_changes: bool = False  # that are not committed
    packages: list[Name] = Field([], max_length=MAX_PACKAGES)  # each as name==version


class Results(Message):
    metrics: Metrics = Metrics()
    provenance: Provenance = Provenance()
