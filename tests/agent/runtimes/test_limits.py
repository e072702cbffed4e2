"""Memory, processes, disk and IPUs."""

import os
import time

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN, engine
from tests.agent.jupyter import KernelDied
from workspaces.agent.runtimes.base import PROCESS_LIMIT
from workspaces.protocol import EndReason, FilesWorkload, Partition, Phase

MIB = 2**20
GREEDY = "import time\nhoard = [b'x' * 2**26 for _ in range(12)]\ntime.sleep(60)"
FORK_UNTIL_REFUSED = """
import os
count = 0
try:
    while count < 3000:
        os.posix_spawn("/bin/sleep", ["sleep", "600"], {})
        count += 1
except BlockingIOError:
    pass
print(count)
"""


@pytest.mark.parametrize("mode", ["docker", pytest.param(PLAIN, marks=pytest.mark.full)])
def test_running_out_of_memory_costs_only_the_greedy_kernel(host):
    session = host.start(memory_bytes=512 * MIB)
    bystander, greedy = session.jupyter.kernel(), session.jupyter.kernel()
    bystander.run("kept = 7")
    with pytest.raises(KernelDied):
        greedy.run(GREEDY)
    report = session.until(lambda report: report.usage.out_of_memory_kills)
    assert report.phase is Phase.READY and report.usage.out_of_memory_kills == 1 and report.usage.memory_bytes
    status = session.jupyter.status()
    assert (status["out_of_memory_kills"], status["memory_limit_bytes"]) == (1, 512 * MIB)
    assert bystander.run("print(kept)") == "7"
    session.change(idle_limit_seconds=1)  # the kernel died busy, and must not count as busy for ever
    assert session.gone().end_reason is EndReason.IDLE


@pytest.mark.parametrize("mode", ["docker"])
def test_a_sandbox_that_dies_of_memory_says_so(host):
    report = host.order(memory_bytes=40 * MIB).gone()
    assert report.end_reason is EndReason.OUT_OF_MEMORY and "40 MiB" in report.message


@pytest.mark.parametrize("mode", ["docker"])
def test_a_container_has_its_limits_and_no_privileges(host):
    session = host.start(cores=1.5, memory_bytes=700 * MIB)
    settings = engine().inspect_container(f"podbay-{session.endpoint.sandbox}")["HostConfig"]
    assert settings["CpuQuota"] / settings["CpuPeriod"] == 1.5
    assert (settings["Memory"], settings["PidsLimit"]) == (700 * MIB, PROCESS_LIMIT)
    status = session.jupyter.terminal().run(
        "grep -E 'CapBnd|NoNewPrivs|Seccomp:' /proc/self/status | cut -f2"
    )
    assert status.split() == ["0000000000000000", "1", "2"]


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_reaching_the_process_limit_leaves_jupyter_and_the_neighbours_working(host):
    session, neighbour = host.order(), host.order()
    neighbour.ready()
    jupyter = session.ready().jupyter
    kernel = jupyter.kernel()
    assert PROCESS_LIMIT - 100 < int(kernel.run(FORK_UNTIL_REFUSED)) < PROCESS_LIMIT
    jupyter.write("saved.txt", "still saves")
    assert jupyter.read("saved.txt") == "still saves"
    assert jupyter.http.get("lab").is_success
    assert neighbour.jupyter.run("!echo fine") == "fine"
    kernel.close()
    assert jupyter.run("!echo again") == "again"


def over_quota(report):
    return any("over its disk quota" in warning for warning in report.warnings)


@pytest.mark.full
def test_past_its_quota_a_session_is_warned_and_stopped_and_its_owner_can_get_in_to_delete(host):
    session = host.start(disk_quota=8 * MIB)
    session.until(lambda report: report.usage.disk_bytes)
    session.jupyter.terminal().run("mkdir big && head -c 20M /dev/zero > big/file")
    assert session.until(over_quota).phase is Phase.READY
    eventually(lambda: session.jupyter.status()["warnings"], "the warning in Lab")
    report = session.gone()
    assert report.end_reason is EndReason.DISK_QUOTA and "8 MiB" in report.message

    again = host.start(workspace_id=session.workspace_id, disk_quota=8 * MIB, workload=FilesWorkload())
    assert "if it grows" in again.until(over_quota).warnings[0]
    time.sleep(7)  # past the grace period
    again.jupyter.http.delete("api/contents/big").raise_for_status()
    report = again.until(lambda report: not over_quota(report))
    assert report.phase is Phase.READY and report.usage.disk_bytes < 8 * MIB


@pytest.mark.full
def test_a_session_that_began_over_quota_may_not_grow_even_in_its_scratch_space(host):
    session = host.start(disk_quota=1, workload=FilesWorkload())
    session.until(over_quota)
    session.jupyter.terminal().run("head -c 40M /dev/zero > $TMPDIR/file")
    report = session.gone()
    assert report.end_reason is EndReason.DISK_QUOTA
    assert report.usage.disk_bytes < 8 * MIB  # or what has gone with the sandbox would bar the next start


def test_disk_use_is_not_measured_through_symlinks(host):
    session = host.start(disk_quota=8 * MIB)
    session.jupyter.terminal().run("ln -s /usr usr; head -c 2M /dev/zero > file")
    assert session.until(lambda report: (report.usage.disk_bytes or 0) > 2 * MIB).usage.disk_bytes < 8 * MIB


@pytest.mark.full
def test_an_ipu_whose_probe_hangs_is_withdrawn_and_the_session_placed_again(own_host):
    (own_host.folder / "faults").mkdir()
    os.mkfifo(fault := own_host.folder / "faults/2")
    session = own_host.order(partition=Partition(first=0, count=4))
    report = session.until(lambda report: report.phase is Phase.GONE)
    assert report.place_again and own_host.facts.faulty_ipus == [2] and not own_host.sandboxes()
    assert any("IPU 2" in notice for notice in own_host.facts.notices)

    spec = own_host.plane.sessions[session.id].spec
    session.change(spec=spec.model_copy(update={"partition": Partition(first=4, count=4)}))
    assert not session.until(lambda report: report.phase is Phase.READY).place_again

    hung = os.open(fault, os.O_RDWR)
    fault.unlink()
    os.close(hung)
    eventually(lambda: own_host.facts.faulty_ipus == [], "the IPU to be offered again")


HOLD_ALL = """
import poptorch, torch
model = poptorch.inferenceModel(torch.nn.Linear(2, 2))
model(torch.ones(1, 2))
"""


@pytest.mark.full
def test_held_ipus_name_their_notebook_and_compiled_programs_outlive_the_session(host):
    session = host.start()
    jupyter = session.jupyter
    holder, second = jupyter.kernel(notebook="first.ipynb"), jupyter.kernel()
    holder.run(HOLD_ALL)
    with pytest.raises(AssertionError, match=r"(?s)Failed to acquire.*first\.ipynb"):
        second.run(HOLD_ALL)
    holder.close()
    second.run(HOLD_ALL)
    session.stop()

    cache = host.storage / f"project-{session.workspace_id}/executables"
    entries = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    host.start(workspace_id=session.workspace_id).jupyter.run(HOLD_ALL)
    assert entries and entries == {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
