"""Private names that Optimum imports.

The SDK swaps a wrapped model's class to refresh its weights lazily, and these undo and redo that.
The simulator never changes the class, so a model is always as they would leave it.
"""

from torch import nn


def unwrapModelIfNecessary(model: nn.Module) -> None:
    pass


def rewrapModelIfNecessary(model: nn.Module) -> None:
    pass
