"""Opens an export with the front end that wrote it."""

from __future__ import annotations

import importlib
import importlib.util
import os
from pathlib import Path

from ipusim import executables
from ipusim.errors import ExecutableError
from ipusim.serving import Servable

# By the key that marks a document: the package that it needs, its image, and the module that reads it.
FRONT_ENDS = {
    "export": ("torch", "pytorch", "poptorch._runtime.serving"),
    "tensorflow": ("tensorflow", "tensorflow", "ipusim_tensorflow.serving.executable"),
}


def open_export(filename: str | bytes | os.PathLike[str]) -> tuple[Servable, executables.Archive]:
    path = Path(os.fsdecode(filename))
    archive = executables.read(path)
    for key, (package, image, module) in FRONT_ENDS.items():
        if key in archive.document:
            if importlib.util.find_spec(package) is None:
                raise ExecutableError(
                    f"{path} needs {package}, which this Python lacks. Use the `{image}` image."
                )
            return importlib.import_module(module).servable(path, archive), archive
    raise ExecutableError(
        f"{path} is an entry of the executable cache, and has no weights. "
        "Use a file made by compileAndExport or ipu.serving."
    )
