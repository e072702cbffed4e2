"""Limits the cgroup that holds all of a machine's Docker sandboxes.

Past its memory limit, Linux kills the largest process of any session. And since they are one cgroup, all
sandboxes together have the same claim on the cores as one service has.
"""

from functools import partial

import docker
from docker.types import Mount

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.runtimes.docker.container_options import ContainerOptions
from workspaces.agent.runtimes.docker.host_scripts import run_host_script

SCRIPT = """
set -e
if [ -e /cgroups/cgroup.controllers ]; then
    echo "$MEMORY" > "/cgroups/$GROUP/memory.max"
    echo "$PROCESSES" > "/cgroups/$GROUP/pids.max"
else
    echo "$MEMORY" > "/cgroups/memory/$GROUP/memory.limit_in_bytes"
    echo "$PROCESSES" > "/cgroups/pids/$GROUP/pids.max"
    with_swap="/cgroups/memory/$GROUP/memory.memsw.limit_in_bytes"
    [ ! -e "$with_swap" ] || echo "$MEMORY" > "$with_swap"
fi
"""
# Whenever a slice fills or empties, systemd sets its limits back to those of its unit file.
UNIT_SCRIPT = """
set -e
[ ! -e "/units/$GROUP" ] || exit 0
draft=$(mktemp -p /units)
printf '[Slice]\\nMemoryMax=%s\\nTasksMax=%s\\n' "$MEMORY" "$PROCESSES" > "$draft"
chmod 644 "$draft"
mv "$draft" "/units/$GROUP"
"""


class ParentCgroup:
    """Sets the limits from short-lived containers, since the engine has no call for that."""

    def __init__(self, config: HostConfig, options: ContainerOptions) -> None:
        self._config = config
        self._options = options
        self._has_unit_file = False
        self._was_limited = False

    def maintain(self, api: docker.APIClient) -> list[str]:
        """Set the limits, and return a notice if that fails.

        An empty cgroup may be removed, and they with it.
        """
        try:
            self._set_limits(api)
            self._was_limited = True
        except HostError as error:
            if not self._was_limited:  # otherwise the cgroup is full, which shows that its limits hold
                return [
                    f"The sandboxes' total memory and processes could not be limited ({error}). "
                    "Set PODBAY_HOST_MEMORY_GIB to what this machine can spare."
                ]
        return []

    def _set_limits(self, api: docker.APIClient) -> None:
        group, capacity = self._options.parent_cgroup, self._options.capacity
        variables = {
            "GROUP": group,
            "MEMORY": str(capacity.memory_bytes),
            "PROCESSES": str(capacity.processes),
        }
        run = partial(run_host_script, api, self._config, "cgroup", variables=variables, network_mode="none")
        if group.endswith(".slice") and not self._has_unit_file:  # it lasts until the machine restarts
            run(UNIT_SCRIPT, mounts=[Mount("/units", "/run/systemd/system", "bind")])
            self._has_unit_file = True
        # The script runs in the cgroup, so that the engine creates it.
        run(SCRIPT, cgroup_parent=group, mounts=[Mount("/cgroups", "/sys/fs/cgroup", "bind")])
