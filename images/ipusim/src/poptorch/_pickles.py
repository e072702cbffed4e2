"""Lets saved files load: a pickled model, loader or Options names the module that each class was in."""

import sys

from poptorch import _data
from poptorch._compiler import blocks
from poptorch._data import loader, rebatching
from poptorch._options import branches, strategies

sys.modules.update(
    {
        "poptorch._blocks": blocks,
        "poptorch._option_branches": branches,
        "poptorch._rebatching": rebatching,
        "poptorch._strategies": strategies,
    }
)
vars(_data).update(DataLoader=loader.DataLoader, _CombinedBatches=loader._CombinedBatches)
