"""PopTorch Geometric: batches of graphs that all have one shape."""

import importlib.util as _importlib_util

from ipusim import SDK_VERSION as _SDK_VERSION

if _importlib_util.find_spec("torch_geometric") is None:
    raise ImportError(
        "poptorch_geometric needs PyTorch Geometric, which this Python lacks. In Podbay, choose the "
        "`pytorch` image for the workspace. Elsewhere, install torch_geometric."
    )

from poptorch_geometric import _arguments, _metis
from poptorch_geometric.collate import FixedSizeCollater
from poptorch_geometric.dataloader import DataLoader, FixedSizeDataLoader, FixedSizeStrategy, OverSizeStrategy
from poptorch_geometric.fixed_size_options import FixedSizeOptions

__version__ = f"{_SDK_VERSION}+ipusim"
__all__ = [
    "DataLoader",
    "FixedSizeCollater",
    "FixedSizeDataLoader",
    "FixedSizeOptions",
    "FixedSizeStrategy",
    "OverSizeStrategy",
]

_arguments.register()
_metis.register()


def __getattr__(name: str) -> object:
    raise AttributeError(f"poptorch_geometric.{name} is not simulated. These are: {', '.join(__all__)}.")
