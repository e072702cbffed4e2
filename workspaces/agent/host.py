"""The parts of a running agent that its sessions and its housekeeping share."""

from collections.abc import Callable

from workspaces.agent.config import HostConfig
from workspaces.agent.devices.base import DeviceDriver
from workspaces.agent.devices.health import DeviceHealth
from workspaces.agent.devices.simulated import SimulatedPod
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.images.build_queue import Build, BuildQueue
from workspaces.agent.runtimes.selection import RuntimeParts
from workspaces.agent.volumes.free_space import FreeSpaceMonitor
from workspaces.agent.volumes.project_meter import ProjectMeters
from workspaces.wording import overcommit_note


class Host:
    """This machine, as the agent works with it. `request_sync` has a report sent without waiting."""

    def __init__(self, config: HostConfig, parts: RuntimeParts, request_sync: Callable[[], None]) -> None:
        self.config = config
        self.request_sync = request_sync
        self.folder = HostFolder(config.host_dir)
        self.identity = self.folder.identity()  # None until the first orders

        self.runtime = parts.runtime
        self.images = parts.images
        self.volumes = parts.volumes
        self.channel = parts.channel
        self.devices: DeviceDriver = SimulatedPod(config.host_ipus, faults=config.host_dir / "faults")

        self.device_health = DeviceHealth(self.devices)
        self.builds = BuildQueue(self.images, request_sync)
        self.project_meters = ProjectMeters(self.volumes)
        # Before the pool is named, as this makes room on a full disk.
        self.free_space = FreeSpaceMonitor(config, self.volumes, self.runtime.traits.roots_folder)
        self.pool_name = self.volumes.pool_name()

    def build_default_image(self) -> Build:
        """Begin to build the toolkit and the default image, unless that is under way or done."""
        return self.builds.build(self.config.default_image)

    @property
    def overcommit_note(self) -> str:
        """A sentence to follow one about running out of memory, if a session's own limit need not be why."""
        return overcommit_note(self.config.memory_bytes, self.runtime.traits.capacity.memory_bytes)
