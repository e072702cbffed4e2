"""IPUConfig: which IPUs the process uses, and how."""

from __future__ import annotations

import copy
import numbers
from typing import Any

from ipusim import hardware, settings
from ipusim_tensorflow import flags, system
from ipusim_tensorflow.enums import (
    DeviceConnectionType,
    SchedulingAlgorithm,
    SelectionOrder,
    StochasticRoundingBehaviour,
)
from ipusim_tensorflow.refusals import missing, other_names, refuse

__all__ = [
    "DeviceConnectionType",
    "IPUConfig",
    "SchedulingAlgorithm",
    "SelectionOrder",
    "StochasticRoundingBehaviour",
    "configure_ipu_system",
    "reset_ipu_configuration",
]
__getattr__ = other_names(__name__)

_TRAPS = [f"floating_point_behaviour.{name}" for name in ("inv", "div0", "oflo", "set_all")]
_DEFAULTS: dict[str, Any] = {
    "auto_select_ipus": [],
    "select_ipus": [],
    "allow_recompute": False,
    "device_connection.type": DeviceConnectionType.ALWAYS,
    **dict.fromkeys(_TRAPS, False),
    # The rest have no effect.
    "selection_order": SelectionOrder.AUTO,
    "compilation_poplar_options": {},
    "gcl_poplar_options": {},
    **{f"{kind}.poplar_options": {} for kind in ("convolutions", "matmuls", "pooling", "slices")},
    "matmuls.clear_pass_type": False,
    "device_connection.version": "",
    "device_connection.enable_remote_buffers": False,
    "floating_point_behaviour.esr": StochasticRoundingBehaviour.OFF,
    "floating_point_behaviour.nanoo": False,
    "io_tiles.num_io_tiles": 0,
    "io_tiles.place_ops_on_io_tiles": False,
    "io_tiles.available_memory_proportion": 0.9,
    "ipu_model.compile_ipu_code": True,
    "ipu_model.tiles_per_ipu": 0,
    "ipu_model.version": "ipu2",
    "norms.use_stable_statistics": False,
    "optimizations.merge_infeed_io_copies": True,
    "optimizations.minimum_remote_tensor_size": 128,
    "optimizations.maximum_cross_replica_sum_buffer_size": 0,
    "optimizations.maximum_reduce_scatter_buffer_size": 0,
    "scheduling.algorithm": SchedulingAlgorithm.CHOOSE_BEST,
}


class _Category:
    """The options whose dotted names share a prefix."""

    _values: dict[str, Any]
    _prefix: str

    def __init__(self, values: dict[str, Any], prefix: str) -> None:
        vars(self).update(_values=values, _prefix=prefix)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        path = self._prefix + name
        if path in self._values:
            return self._values[path]
        if any(known.startswith(f"{path}.") for known in self._values):
            return _Category(self._values, f"{path}.")
        raise AttributeError(missing(f"IPUConfig.{path}"))

    def __setattr__(self, name: str, value: Any) -> None:
        path = self._prefix + name
        if path not in self._values:
            raise ValueError(missing(f"IPUConfig.{path}"))
        if path in _TRAPS and value:
            refuse(f"IPUConfig.{path}")
        self._values[path] = value


class IPUConfig(_Category):
    def __init__(self) -> None:
        super().__init__({name: copy.copy(value) for name, value in _DEFAULTS.items()}, "")

    def configure_ipu_system(self) -> None:
        """Replace the process's configuration. Unless the connection is on demand, attach now."""
        connection = self.device_connection.type
        if not isinstance(connection, DeviceConnectionType):
            raise TypeError(f"device_connection.type must be a DeviceConnectionType, not {connection!r}.")
        if connection is DeviceConnectionType.PRE_COMPILE:
            refuse("DeviceConnectionType.PRE_COMPILE")
        count, device_id = self._single("auto_select_ipus"), self._single("select_ipus")
        if (count is None) == (device_id is None):
            raise ValueError("Set one of auto_select_ipus and select_ipus, as in `auto_select_ipus = 1`.")
        if count is None:
            sizes = {device.id: len(device.ipus) for device in hardware.devices(settings.ipu_count())}
            if device_id not in sizes:
                raise ValueError(f"There is no device {device_id}. `gc-info -l` lists the devices.")
            count = sizes[device_id]
        if count not in settings.PARTITION_SIZES[1:]:
            raise ValueError(f"auto_select_ipus is {count}, but IPUs come in powers of two, up to 64.")
        recompute, instance = bool(self.allow_recompute), vars(self).get("_instance")
        system.replace(system.System(count, device_id, connection, recompute, flags.read(), instance))

    def _single(self, name: str) -> int | None:
        value = self._values[name]
        items = list(value) if isinstance(value, (list, tuple)) else [value]
        if len(items) > 1:
            raise NotImplementedError(f"Several devices in {name} are not simulated. Give it one number.")
        if items and not isinstance(items[0], numbers.Integral):
            raise TypeError(f"{name} must be a whole number, not {value!r}.")
        return int(items[0]) if items else None


def configure_ipu_system(config: IPUConfig) -> None:
    config.configure_ipu_system()


def reset_ipu_configuration() -> None:
    """Free the IPUs. Models keep their weights."""
    system.replace(None)
