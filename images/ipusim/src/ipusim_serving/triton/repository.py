"""A model repository: loads its models, finds the one for a request, and describes them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import ipusim
from ipusim.serving import Servable
from ipusim.text import printable
from ipusim_serving import versions
from ipusim_serving.device import Device
from ipusim_serving.errors import LoadError, NotFound
from ipusim_serving.triton import config as configs
from ipusim_serving.triton.model import Model
from ipusim_serving.triton.tensors import Tensor
from popef._files import open_export

SERVER_METADATA = {
    "name": "podbay",
    "version": ipusim.__version__,
    "extensions": ["binary_tensor_data", "model_configuration", "model_repository"],
}


class Repository:
    def __init__(self, root: Path) -> None:
        self._models: dict[str, dict[int, Model]] = {}
        self._device = Device()
        self._servables: dict[str, Servable] = {}
        for folder in _model_folders(root):
            self._load(folder, alone=folder == root)
        self._device.attach(self._servables)

    def _load(self, folder: Path, alone: bool) -> None:
        path = folder / configs.FILE
        if not path.is_file():
            raise LoadError(f"{path} is missing. Write one, with the model's inputs and outputs.")
        config = configs.read(path)
        config.name = config.name or folder.name
        if config.name != folder.name and not alone:
            raise LoadError(f"{path} names the model '{config.name}'. Give it its folder's name.")
        loaded = self._models[config.name] = {}
        for number, executable in configs.executables(folder, config).items():
            label = f"{config.name} version {number}"
            self._servables[label] = open_export(executable)[0]
            loaded[number] = Model(path, config, number, self._servables[label], self._device)
            print(printable(f"Loaded {label}."))

    def find(self, name: str, version: str | None) -> Model:
        if name not in self._models:
            raise NotFound(f"Request for unknown model '{name}'. These are served: {list(self._models)}.")
        return versions.choose(name, self._models[name], version)

    def index(self) -> list[dict[str, str]]:
        return [
            {"name": name, "version": str(number), "state": "READY"}
            for name, loaded in self._models.items()
            for number in loaded
        ]

    def metadata(self, name: str, version: str | None) -> dict[str, Any]:
        model = self.find(name, version)

        def described(tensor: Tensor) -> dict[str, Any]:
            return {"name": tensor.name, "datatype": tensor.datatype, "shape": model.shape_of(tensor)}

        return {
            "name": name,
            "versions": [model.version] if version else list(map(str, self._models[name])),
            "platform": configs.BACKEND,
            "inputs": list(map(described, model.inputs)),
            "outputs": list(map(described, model.outputs)),
        }


def _model_folders(root: Path) -> list[Path]:
    if (root / configs.FILE).exists():
        return [root]
    # Hidden folders are left out, as Jupyter keeps checkpoints in one.
    folders = [path for path in sorted(root.iterdir()) if path.is_dir() and not path.name.startswith(".")]
    found = [path for path in folders if (path / configs.FILE).exists() or _has_executables(path)]
    if found:
        return found
    if _has_executables(root):
        return [root]
    deeper = sorted(root.glob(f"*/*/{configs.FILE}"))
    remedy = (
        f"Serve its folder {deeper[0].parents[1].name}."
        if deeper
        else f"A model is NAME/{configs.FILE} with NAME/1/{configs.EXECUTABLE}."
    )
    raise LoadError(f"{root} holds no model. {remedy}")


def _has_executables(folder: Path) -> bool:
    return any(folder.glob("[0-9]*/*.popef"))
