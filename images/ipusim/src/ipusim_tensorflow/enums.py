"""The enumerations of tensorflow.python.ipu."""

from enum import Enum, IntEnum, auto


class DeviceConnectionType(Enum):
    ALWAYS = auto()
    ON_DEMAND = auto()
    PRE_COMPILE = auto()
    NEVER = auto()


class SelectionOrder(Enum):
    AUTO = auto()
    ZIGZAG = auto()
    SNAKE = auto()
    HOOF = auto()


class SchedulingAlgorithm(Enum):
    CHOOSE_BEST = auto()
    CLUSTERING = auto()
    POST_ORDER = auto()
    LOOK_AHEAD = auto()
    SHORTEST_PATH = auto()


class StochasticRoundingBehaviour(Enum):
    OFF = auto()
    ON = auto()
    REPLICA_IDENTICAL_ONLY = auto()


class PipelineSchedule(IntEnum):
    Grouped = 0
    Interleaved = 1
    Sequential = 2


class RecomputationMode(IntEnum):
    Auto = 0
    RecomputeThenBackpropagate = 1
    RecomputeAndBackpropagateInterleaved = 2


class GradientAccumulationReductionMethod(Enum):
    SUM = auto()
    MEAN = auto()
    RUNNING_MEAN = auto()


class IPUOutfeedMode(Enum):
    ALL = "all"
    LAST = "get_last"
