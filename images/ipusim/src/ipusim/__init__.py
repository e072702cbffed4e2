"""A functional simulator of Graphcore IPUs. This package is its core, and knows no framework."""

# Every Python in an image imports this module at start-up, for the pip guard: keep it light.
from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ipusim.custom_ops import Equivalent
    from ipusim.memory import Estimate

__version__ = "0.1.0"
__all__ = ["SDK_VERSION", "memory_estimate", "register_custom_op"]

SDK_VERSION = "3.3.0"


def memory_estimate(model: object) -> Estimate:
    """The estimated memory of each IPU of one replica of a compiled model. Print it for a table."""
    estimate = getattr(model, "_memory_estimate", None)
    if estimate is None:
        raise ValueError(
            "This model has no memory estimate, because it is not compiled. "
            "Pass the wrapper, after its first call or compile()."
        )
    return estimate


def register_custom_op(name: str, domain: str, domain_version: int = 1) -> Callable[[Equivalent], Equivalent]:
    """A decorator: run this function wherever a model calls that custom operation.

    It gets the inputs by position and the attributes by name, and returns the outputs.
    """
    from ipusim import custom_ops

    return lambda function: custom_ops.register(custom_ops.Identifier(name, domain, domain_version), function)
