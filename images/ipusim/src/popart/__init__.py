"""PopART's option enums, which PopTorch programs pass to `Options._Popart.set`."""

from enum import IntEnum

from ipusim import SDK_VERSION

__version__ = f"{SDK_VERSION}+ipusim"


class AccumulateOuterFragmentSchedule(IntEnum):
    Scheduler = 0
    Serial = 1
    OverlapCycleOptimized = 2
    OverlapMemoryOptimized = 3


class MergeVarUpdateType(IntEnum):
    Off = 0
    All = 1
    AutoLoose = 2
    AutoTight = 3


class RecomputationType(IntEnum):
    NoRecompute = 0
    Standard = 1
    NormOnly = 2
    Pipeline = 3
    RecomputeAll = 4


class SubgraphCopyingStrategy(IntEnum):
    OnEnterAndExit = 0
    JustInTime = 1


class SyntheticDataMode(IntEnum):
    Off = 0
    Zeros = 1
    RandomNormal = 2


def __getattr__(name: str) -> object:
    raise AttributeError(f"popart.{name} is not simulated: only PopART's option enums are. Use PopTorch.")
