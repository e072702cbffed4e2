"""PopART's option enums. PopTorch programs pass them to `Options._Popart.set` too."""

from enum import IntEnum


class AccumulateOuterFragmentSchedule(IntEnum):
    Scheduler = 0
    Serial = 1
    OverlapCycleOptimized = 2
    OverlapMemoryOptimized = 3


class BatchSerializationBatchSchedule(IntEnum):
    Scheduler = 0
    Isomorphic = 1
    OverlapOnIo = 2
    OverlapOnCompute = 3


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


class VirtualGraphMode(IntEnum):
    Off = 0
    Manual = 1
    Auto = 2
    ExecutionPhases = 3


class DeviceConnectionType(IntEnum):
    Always = 0
    OnDemand = 1
    Never = 2


class ReductionType(IntEnum):
    Sum = 0
    Mean = 1
    NoReduction = 2


class AdamMode(IntEnum):
    Adam = 0
    AdamNoBias = 1
    AdaMax = 2
    Lamb = 3
    LambNoBias = 4


class WeightDecayMode(IntEnum):
    Decay = 0
    L2Regularization = 1
