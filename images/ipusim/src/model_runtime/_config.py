"""A ModelRunner's options."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from typing import Any

NO_BATCHING_DIM = 0xFFFFFFFF


class DeviceWaitStrategy(Enum):
    NO_WAIT = auto()
    WAIT_WITH_TIMEOUT = auto()
    WAIT_FOREVER = auto()


@dataclass
class DeviceWaitConfig:
    strategy: DeviceWaitStrategy = DeviceWaitStrategy.NO_WAIT
    timeout: timedelta = timedelta(0)
    sleepTime: timedelta = timedelta(seconds=1)


@dataclass
class ModelRunnerConfig:
    replication_factor: int = 1
    device_wait_config: DeviceWaitConfig = field(default_factory=DeviceWaitConfig)
    frozen_inputs: dict[str, Any] = field(default_factory=dict)
    batching_dim: int = NO_BATCHING_DIM
    # These have no effect: requests are always checked, and run one at a time without waiting for more.
    thread_safe: bool = False
    validate_io_params: bool = True
    check_package_hash: bool = True
    timeout_ns: timedelta = timedelta(milliseconds=5)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__dataclass_fields__:
            known = ", ".join(self.__dataclass_fields__)
            raise AttributeError(f"ModelRunnerConfig.{name} is not simulated. These are: {known}.")
        super().__setattr__(name, value)
