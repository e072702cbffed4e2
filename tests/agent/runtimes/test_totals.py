"""What a host's sandboxes may have together."""

import os
from pathlib import Path

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN, running_host
from tests.agent.runtimes.test_limits import FORK_UNTIL_REFUSED
from workspaces.agent.runtimes.capacity import memory_for_sandboxes
from workspaces.protocol import Phase

GIB = 2**30
HOLD = "hoard = b'x' * {} * 2**20"


@pytest.mark.parametrize(("machine", "sandboxes"), [(2, 1), (7.6, 5.5), (24, 21), (512, 496)])
def test_part_of_a_machines_memory_is_kept_from_sandboxes(machine, sandboxes):
    assert memory_for_sandboxes(int(machine * GIB)) == sandboxes * GIB


@pytest.mark.parametrize("mode", ["docker", PLAIN, pytest.param(BUBBLEWRAP, marks=pytest.mark.full)])
def test_when_sessions_together_pass_the_total_the_largest_pays(mode):
    """The total is a setting here, so the machine itself never runs short."""
    with running_host(mode, PODBAY_SANDBOX_TOTAL_MEMORY_GIB="1.25") as host:
        assert host.facts.usable_memory_bytes == 1.25 * GIB
        large, small = host.order(memory_bytes=GIB), host.order(memory_bytes=GIB)
        hoarder, latecomer = large.ready().jupyter.kernel(), small.ready().jupyter.kernel()
        hoarder.run(HOLD.format(700))
        latecomer.run(HOLD.format(450))
        assert large.until(lambda report: report.usage.out_of_memory_kills).phase is Phase.READY
        assert latecomer.run("print(len(hoard) >> 20)") == "450"
        assert small.report.usage.out_of_memory_kills == 0


@pytest.mark.full
def test_containers_together_cannot_pass_the_total_of_processes():
    with running_host("docker", PODBAY_SANDBOX_TOTAL_PROCESSES="400") as host:
        first, second = host.order(), host.order()
        kernels = [session.ready().jupyter.kernel() for session in (first, second)]
        for kernel in kernels:
            kernel.run("pass")
        counts = [int(kernel.run(FORK_UNTIL_REFUSED)) for kernel in kernels]
        assert 200 < counts[0] < 400 and counts[1] < 10
        first.stop()
        assert second.jupyter.run("!echo again") == "again"


def test_process_sandboxes_are_under_a_limit_of_processes_that_they_cannot_raise(host):
    soft, hard = host.start().jupyter.run("import resource as r; print(*r.getrlimit(r.RLIMIT_NPROC))").split()
    assert 0 < int(soft) <= int(hard) <= int(Path("/proc/sys/kernel/pid_max").read_text()) / 4


SPIN = """
import subprocess
spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range({})]
print(spinners[0].pid)
"""


@pytest.mark.full
def test_processes_that_crowd_the_cores_give_way_to_the_services(host):
    session = host.start()
    kernel = session.jupyter.kernel()
    spinner = int(kernel.run(SPIN.format(2 * len(os.sched_getaffinity(0)) + 1)))
    eventually(lambda: os.getpriority(os.PRIO_PROCESS, spinner) == 10, "a lower priority")
    server = host.first_process(session.endpoint.sandbox).children()[0]
    assert server.nice() == os.nice(0)
