"""Gives TensorFlow and Keras their `ipu` packages, and says which parts of the SDK are missing.

A .pth file runs install() in every Python of an image, so this module imports next to nothing.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

# Where each is kept, in the package ipusim_tensorflow.
GRAFTED = {"tensorflow.python.ipu": "ipu", "keras.ipu": "keras_ipu"}
MISSING = {
    "ipu_tensorflow_addons": "Use the layers and optimizers of Keras itself.",
    "libpvti": "There is no IPU timing to trace.",
    "lightning_graphcore": "Wrap the model with poptorch.trainingModel.",
    "model_runtime": "Use poptorch.load, or popart.InferenceSession.",
    "popdist.popart": "PopDist works with PopTorch.",
    "popdist.tensorflow": "PopDist works with PopTorch. Keras replicates within one process.",
    "popef": "Use poptorch.load.",
    "poprt": "Use popart.InferenceSession.",
    "poptorch_geometric.cluster_loader": "Pad each sample with FixedSizeCollater.",
    "poptorch_geometric.neighbor_loader": "Pad each sample with FixedSizeCollater.",
    "popxl": "Use PopTorch.",
    "pva": "Open the profile's HTML report.",
}


class _Finder:
    """It comes last, so it is asked only for what is not installed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in GRAFTED:
            from importlib.util import spec_from_file_location

            packages = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
            return spec_from_file_location(
                name, os.path.join(packages, "ipusim_tensorflow", GRAFTED[name], "__init__.py")
            )
        # The errors have no `name`, so that `from package import x` shows them and not Python's own.
        if name in MISSING:
            raise ModuleNotFoundError(f"{name} is not simulated. {MISSING[name]}")
        if name.startswith(tuple(f"{package}." for package in GRAFTED)):
            from ipusim_tensorflow.refusals import missing

            raise ModuleNotFoundError(missing(name))
        return None


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.append(_Finder())
