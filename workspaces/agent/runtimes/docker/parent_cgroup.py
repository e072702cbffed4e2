"""Limits the cgroup that holds all of a machine's Docker sandboxes.

Past its memory limit, Linux kills the largest process of any session. And since they are one cgroup, all
sandboxes together have the same claim on the cores as one service has.
"""

import docker
from docker.types import Mount

from workspaces.agent.config import HostConfig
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


def set_limits(api: docker.APIClient, config: HostConfig, options: ContainerOptions) -> None:
    """The engine has no call for this. The script runs in the cgroup, so that the engine creates it."""
    variables = {
        "GROUP": options.parent_cgroup,
        "MEMORY": str(options.capacity.memory_bytes),
        "PROCESSES": str(options.capacity.processes),
    }
    if options.parent_cgroup.endswith(".slice"):
        units = [Mount("/units", "/run/systemd/system", "bind")]
        run_host_script(api, config, "cgroup", UNIT_SCRIPT, variables, network_mode="none", mounts=units)
    run_host_script(
        api,
        config,
        "cgroup",
        SCRIPT,
        variables,
        network_mode="none",
        cgroup_parent=options.parent_cgroup,
        mounts=[Mount("/cgroups", "/sys/fs/cgroup", "bind")],
    )
