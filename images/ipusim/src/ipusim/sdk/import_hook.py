"""Finds the simulator's packages that take another project's name, and says what the simulator lacks.

A .pth file runs install() in every Python of an image, so this module imports next to nothing.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

TENSORFLOW_PACKAGES = {
    "tensorflow.python.ipu": "ipusim_tensorflow/ipu",
    "keras.ipu": "ipusim_tensorflow/keras_ipu",
}
# Kept apart, so that installing the simulator never overwrites the real packages.
STAND_INS = {
    name: f"ipusim_stand_ins/{name}" for name in ("horovod", "mpi4py", "torch_scatter", "torch_spline_conv")
}
FOLDERS = {**TENSORFLOW_PACKAGES, **STAND_INS}
MISSING = {
    "horovod.keras": "Horovod works with PopTorch, as horovod.torch.",
    "horovod.tensorflow": "Horovod works with PopTorch, as horovod.torch.",
    "libpvti": "There is no IPU timing to trace.",
    "popdist.popart": "PopDist works with PopTorch and Keras.",
    "poprt": "Use popart.InferenceSession.",
    "poptorch_geometric.neighbor_loader": "Pad each sample with FixedSizeCollater.",
    "popxl": "Use PopTorch.",
    "pva": "Open the profile's HTML report.",
    "tensorflow.contrib": "TensorFlow 1's API runs on TensorFlow 2.6 here, which has no tf.contrib. "
    "Use what took its place in tf.keras, tf.nn or tf.data.",
}


def _own_spec(name: str) -> ModuleSpec | None:
    from importlib.util import spec_from_file_location

    packages = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    return spec_from_file_location(name, os.path.join(packages, FOLDERS[name], "__init__.py"))


class _Finder:
    """It comes last, so it is asked only for what is not installed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in FOLDERS:
            return _own_spec(name)
        # The errors have no `name`, so that `from package import x` shows them and not Python's own.
        if name in MISSING:
            raise ModuleNotFoundError(f"{name} is not simulated. {MISSING[name]}")
        if name.startswith(
            tuple(f"{package}." for package in (*TENSORFLOW_PACKAGES, "ipu_tensorflow_addons"))
        ):
            from ipusim_tensorflow.refusals import missing

            raise ModuleNotFoundError(missing(name))
        return None


class _PopRunFinder:
    """It comes first under poprun, where a real MPI would take each instance for the whole run."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return _own_spec(name) if name in ("horovod", "mpi4py") else None


def install() -> None:
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sys.meta_path.append(_Finder())
    if "IPUSIM_POPRUN_DIR" in os.environ:
        sys.meta_path.insert(0, _PopRunFinder())
