"""Makes `import tensorflow` give TensorFlow 1's names and behaviour, which are tf.compat.v1's.

A .pth file runs install() in every Python of the image, so this module imports next to nothing.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from ipusim.sdk.import_hook import MISSING


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    """Finds TensorFlow as Python would, and changes its loader if the session asks for version 1."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "tensorflow" or os.environ.get("IPUSIM_TENSORFLOW_VERSION") != "1":
            return None
        spec = PathFinder.find_spec(name)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _become(module)


def _become(tensorflow: ModuleType) -> None:
    """Change the module in place, as the libraries that it imported hold it already."""
    # Imported before the path changes, as version 1's own `compat` is not the whole of it.
    import tensorflow.compat.v1 as version_1
    from tensorflow.python.util import deprecation

    with deprecation.silence():
        version_1.disable_v2_behavior()
    public = {name: getattr(version_1, name) for name in dir(version_1) if not name.startswith("_")}
    del public["compat"]
    vars(tensorflow).update(public)
    # So that `import tensorflow.keras` finds version 1's too.
    tensorflow.__path__ = [*version_1.__path__, *tensorflow.__path__]
    for loaded in list(sys.modules):
        package, _, rest = loaded.partition(".")
        if package == "tensorflow" and rest.partition(".")[0] in public:
            del sys.modules[loaded]
    vars(tensorflow)["__getattr__"] = _other_name


def _other_name(name: str) -> object:
    advice = MISSING["tensorflow.contrib"] if name == "contrib" else ""
    raise AttributeError(f"module 'tensorflow' has no attribute {name!r}. {advice}".strip())
