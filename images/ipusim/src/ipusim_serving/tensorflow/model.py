"""Loads the versions of a SavedModel, and finds the one for a request."""

from __future__ import annotations

from pathlib import Path

import tensorflow.compat.v1 as tf
from tensorflow.python.saved_model import loader_impl

from ipusim.text import printable
from ipusim_serving import versions
from ipusim_serving.device import Device
from ipusim_serving.errors import InvalidArgument, LoadError, NotFound
from ipusim_serving.tensorflow.signature import Signature
from ipusim_tensorflow.serving.export import ASSET
from popef._files import open_export

EXPORT_AGAIN = "Export the model again, with ipu.serving."


class Version:
    """One SavedModel, in a session of its own."""

    def __init__(self, number: int, folder: Path, device: Device) -> None:
        self.number = number
        if not _is_saved_model(folder):
            raise LoadError(f"{folder} has no saved_model.pb. {EXPORT_AGAIN}")
        session = tf.Session(graph=tf.Graph())
        try:
            with session.graph.as_default():
                graph = loader_impl.SavedModelLoader(str(folder)).load(session, [tf.saved_model.SERVING])
        except (OSError, RuntimeError, ValueError, KeyError, tf.errors.OpError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise LoadError(f"TensorFlow cannot load {folder}: {cause:.400}. {EXPORT_AGAIN}") from None
        # Names such as __saved_model_init_op are the loader's own.
        self.definitions = {name: one for name, one in graph.signature_def.items() if name[:2] != "__"}
        if not self.definitions:
            raise LoadError(f"{folder} has no signature to serve. {EXPORT_AGAIN}")
        self._signatures = {
            name: Signature(name, one, session, device) for name, one in self.definitions.items()
        }

    def signature(self, name: str) -> Signature:
        name = name or tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
        if name not in self._signatures:
            raise InvalidArgument(
                f"The model has no signature '{name}'. "
                f"Set signature_name to one of {sorted(self._signatures)}."
            )
        return self._signatures[name]


class Model:
    def __init__(self, folder: Path, name: str | None) -> None:
        self._names = list(dict.fromkeys([name or folder.name, folder.name]))
        folders, device = _version_folders(folder), Device()
        self.versions = {number: Version(number, path, device) for number, path in folders.items()}
        executables = {}
        for number, path in folders.items():
            label, asset = f"{self._names[0]} version {number}", path / "assets" / ASSET
            if asset.exists():
                executables[label] = open_export(asset)[0]
            note = "" if asset.exists() else " It was not exported by ipu.serving, so it runs on the CPU."
            print(printable(f"Loaded {label}.{note}"))
        device.attach(executables)

    def find(self, name: str, version: str | None) -> Version:
        if name not in self._names:
            raise NotFound(f"Servable not found for request: '{name}'. The model answers to {self._names}.")
        return versions.choose(name, self.versions, version)


def _is_saved_model(folder: Path) -> bool:
    return (folder / "saved_model.pb").is_file() or (folder / "saved_model.pbtxt").is_file()


def _version_folders(folder: Path) -> dict[int, Path]:
    if _is_saved_model(folder):
        number = versions.number_of(folder.name)
        return {1 if number is None else number: folder}
    if found := versions.folders(folder):
        return found
    deeper = sorted(folder.glob("*/saved_model.pb")) + sorted(folder.glob("*/[0-9]*/saved_model.pb"))
    remedy = (
        f"Serve its folder {deeper[0].relative_to(folder).parts[0]}."
        if deeper
        else "Give the folder that ipu.serving exported to."
    )
    raise LoadError(f"{folder} has neither saved_model.pb nor numbered versions. {remedy}")
