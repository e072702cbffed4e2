"""PopDist: what a process that poprun started knows of the run. Any other process is a run of its own."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from ipusim import instances as _instances
from ipusim import messages as _messages

__all__ = [
    "checkNumIpusPerReplica",
    "execute_on_instances",
    "getDeviceId",
    "getInstanceIndex",
    "getLocalInstanceIndex",
    "getNumInstances",
    "getNumIpusPerReplica",
    "getNumLocalReplicas",
    "getNumTotalReplicas",
    "getReplicaIndexOffset",
    "init",
    "isPopdistEnvSet",
    "isUniformReplicasPerInstance",
    "synchronize",
]


def _own() -> _instances.Instance:
    return _instances.current() or _instances.ALONE


def init() -> None:
    """Nothing to do: the instances connect when they first need each other."""


def isPopdistEnvSet() -> bool:
    return _instances.current() is not None


def getInstanceIndex() -> int:
    return _own().index


def getLocalInstanceIndex() -> int:
    return _own().local_index


def getNumInstances() -> int:
    return _own().count


def getNumTotalReplicas() -> int:
    return _own().total_replicas


def getNumLocalReplicas() -> int:
    return _own().local_replicas


def getNumIpusPerReplica() -> int:
    return _own().ipus_per_replica


def getReplicaIndexOffset() -> int:
    return _own().index * _own().local_replicas


def isUniformReplicasPerInstance() -> bool:
    return True


def checkNumIpusPerReplica(expected: int) -> bool:
    return not isPopdistEnvSet() or expected == getNumIpusPerReplica()


def getDeviceId(ipus_per_replica: int | None = None) -> int:
    if not isPopdistEnvSet():
        raise RuntimeError("This process has no device of its own. Start it with poprun.")
    if ipus_per_replica and not checkNumIpusPerReplica(ipus_per_replica):
        raise RuntimeError(
            f"The program wants {ipus_per_replica} IPU(s) for a replica, and poprun gave it "
            f"{getNumIpusPerReplica()}. Pass --ipus-per-replica {ipus_per_replica} to poprun."
        )
    return _own().device_id


def synchronize() -> None:
    _messages.channel("popdist").all_gather("popdist.synchronize")


def execute_on_instances(
    instances: Collection[int], function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    return function(*args, **kwargs) if getInstanceIndex() in instances else None


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"popdist.{name} is not simulated. These are: {', '.join(__all__)}, poptorch and tensorflow."
    )
