"""The interface through which the agent checks IPUs and gives them to sandboxes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from uuid import UUID

from workspaces.agent.runtimes.base import Mount
from workspaces.protocol import Partition


@dataclass(frozen=True)
class Allocation:
    """What a sandbox needs in order to use its IPUs."""

    variables: dict[str, str]
    mounts: list[Mount] = field(default_factory=list)


class DeviceDriver(ABC):
    """One host's IPU-POD. The scheduler decides who gets which IPUs, and the driver carries that out."""

    simulated: bool
    ipu_count: int

    @abstractmethod
    def probe(self, ipu: int) -> bool:
        """Say whether an IPU works. A broken one may never answer."""

    @abstractmethod
    def allocate(self, session_id: UUID, partition: Partition) -> Allocation:
        """Reserve a block of IPUs for a session, or raise `HostError` if another session has any of them.

        A repeat gives the same answer. A restarted agent repeats the call for each session that it adopts.
        """

    @abstractmethod
    def release(self, session_id: UUID) -> None:
        """Free a session's IPUs, if it has any, once its sandbox has gone."""
