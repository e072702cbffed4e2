"""PopDist for TensorFlow."""

from __future__ import annotations

from typing import Any

import popdist
from ipusim import instances

__all__ = ["set_ipu_config"]


def set_ipu_config(config: Any, ipus_per_replica: int | None = None, configure_device: bool = True) -> None:
    """Make an IPUConfig that of this instance, whose replicas train together with the others'."""
    if configure_device:
        config.select_ipus = popdist.getDeviceId(ipus_per_replica)
    vars(config)["_instance"] = instances.current()
