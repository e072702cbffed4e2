"""mpi4py for the instances of the simulator's poprun."""

import types

from ipusim.sdk.frameworks import SIMULATED_FOR_PYTORCH

__version__ = SIMULATED_FOR_PYTORCH["mpi4py"]

# Programs set these before importing MPI. There is no MPI library for them to affect.
rc = types.SimpleNamespace(initialize=True, finalize=None, threads=True, thread_level="multiple")
