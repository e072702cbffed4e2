"""Runs two greedy jobs through a real agent, inside the virtual machine, and prints what it saw as JSON.

Usage: python -m tests.agent.runtimes.docker.cgroup_v2_guest IMAGE.tar
"""

import json
import sys
from pathlib import Path

from tests.agent.harness import Host, engine
from workspaces.protocol import Command

MIB = 2**20
# One small image stands in for all of Podbay's, which would take an emulated processor too long to load.
USE_SMALL_IMAGE = """
from workspaces.agent.images import dockerfiles
from unittest import mock
mock.patch.object(dockerfiles, "_build_once", lambda *args: "podbay/small:1").start()
"""
GREEDY = (
    "cd /sys/fs/cgroup; echo limits $(cat memory.max memory.swap.max pids.max cpu.max); exec tail /dev/zero"
)


def greedy_job(host, memory_bytes):
    job = host.order(command=Command(command=["sh", "-c", GREEDY]), cores=0.9, memory_bytes=memory_bytes)
    report = job.ready(seconds=600).gone(seconds=600)
    return {"end_reason": report.end_reason, "message": report.message, "log": job.log}


def main(image):
    engine().timeout = 600
    engine().import_image_from_file(image, "podbay/small", "1")
    host = Host("docker", PODBAY_SANDBOX_TOTAL_MEMORY_GIB="0.375", PODBAY_SANDBOX_TOTAL_PROCESSES="500")
    host.start_agent(USE_SMALL_IMAGE)
    [group] = Path("/sys/fs/cgroup").glob("podbay_384m*")
    seen = {
        "engine": [engine().info()[name] for name in ("CgroupVersion", "CgroupDriver")],
        "notices": host.facts.notices,
        "past its own limit": greedy_job(host, 256 * MIB),
        "past the total": greedy_job(host, 1024 * MIB),
        "totals": [int((group / name).read_text()) for name in ("memory.max", "pids.max")],
        "total reached": (group / "memory.events.local").read_text(),
    }
    print(f"seen: {json.dumps(seen)}")


if __name__ == "__main__":
    main(sys.argv[1])
