"""Lets saved files load: a pickled model or Options names the module that each class was in."""

import sys

from poptorch._compiler import blocks
from poptorch._options import branches, strategies

sys.modules.update(
    {"poptorch._blocks": blocks, "poptorch._option_branches": branches, "poptorch._strategies": strategies}
)
