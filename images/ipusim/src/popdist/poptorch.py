"""PopDist for PopTorch."""

from __future__ import annotations

import popdist
import poptorch

__all__ = ["Options"]


class Options(poptorch.Options):
    """Options with this instance's replicas, device and share of the data."""

    def __init__(self, ipus_per_replica: int | None = None) -> None:
        super().__init__()
        if popdist.isPopdistEnvSet():
            super().replicationFactor(popdist.getNumLocalReplicas())
            self.useIpuId(popdist.getDeviceId(ipus_per_replica))
            self.Distributed.configureProcessId(popdist.getInstanceIndex(), popdist.getNumInstances())

    def replicationFactor(self, replication_factor: int) -> poptorch.Options:
        if popdist.isPopdistEnvSet() and replication_factor != popdist.getNumLocalReplicas():
            raise poptorch.Error(
                f"poprun gave this instance {popdist.getNumLocalReplicas()} replica(s), not "
                f"{replication_factor}. Leave replicationFactor out, and pass --num-replicas to poprun."
            )
        return super().replicationFactor(replication_factor)
