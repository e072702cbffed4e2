"""torch-scatter in PyTorch's own operations, which the simulator can trace.

The SDK installs the compiled package with PopTorch Geometric.
"""

from ._reductions import (
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_sum,
    segment_coo,
    segment_csr,
)
from .composite import scatter_log_softmax, scatter_logsumexp, scatter_softmax, scatter_std

__all__ = [
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_coo",
    "segment_csr",
]


def __getattr__(name: str) -> object:
    raise AttributeError(f"torch_scatter.{name} is not simulated. These are: {', '.join(__all__)}.")
