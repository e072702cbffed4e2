"""Horovod for the instances of the simulator's poprun. Only horovod.torch exists."""

from ipusim.sdk.frameworks import SIMULATED_FOR_PYTORCH

__version__ = SIMULATED_FOR_PYTORCH["horovod"]
