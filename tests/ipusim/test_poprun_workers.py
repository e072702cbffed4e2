"""PopRun over several hosts. Each is a process with its own address, IPUs and temporary folder."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from test_poprun import POPRUN, TWO, poprun, python, weights_of_one_process

from ipusim.errors import SimulatorError
from ipusim.tools.poprun import arguments, launcher

WORKER = [sys.executable, "-c", "from ipusim.tools.poprun.worker import main; main()"]
HOSTS = ["127.0.0.2", "127.0.0.3"]


@pytest.fixture
def start_worker(monkeypatch, tmp_path):
    with socket.create_server((HOSTS[0], 0)) as free:
        monkeypatch.setenv("IPUSIM_POPRUN_PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("IPUSIM_POPRUN_KEY", "the job's secret")
    monkeypatch.setenv("IPUSIM_POPRUN_HOSTS", ",".join(HOSTS))
    monkeypatch.setenv("IPUSIM_IPUS", "0")  # a launcher needs none
    started = []

    def start(host, **variables):
        home = tmp_path / host
        home.mkdir()
        own = {
            "IPUSIM_IPUS": "2",
            "IPUSIM_STATE_DIR": str(home / "devices"),
            "TMPDIR": str(home),
            "OWN": host,
        }
        command = [*WORKER, "--address", host]
        started.append(
            subprocess.Popen(command, env={**os.environ, **own, **variables}, stdout=subprocess.PIPE)
        )
        assert b"waiting for a launcher" in started[-1].stdout.readline()
        return started[-1]

    yield start
    for worker in started:
        worker.terminate()
        worker.communicate(timeout=60)


@pytest.fixture
def workers(start_worker):
    return [start_worker(host) for host in HOSTS]


def test_two_workers_equal_one_plain_process(workers, tmp_path):
    result = poprun(*TWO, sys.executable, Path(__file__).with_name("poprun_program.py"), tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Every instance must make the same number of training calls" in result.stdout
    pids = set()
    for index in range(2):
        weights, held = torch.load(tmp_path / f"{index}.pt")
        torch.testing.assert_close(weights, weights_of_one_process(), atol=1e-5, rtol=0)
        assert list(held) == [0, 1]
        pids.update(held.values())
    assert len(pids) == 2


def test_instances_know_their_host_and_reach_all_others(workers, monkeypatch):
    monkeypatch.setenv("NAMED", "sent")
    monkeypatch.setenv("UNNAMED", "kept")
    program = (
        "from mpi4py import MPI\n"
        "sizes = [len(one) for one in MPI.COMM_WORLD.allgather(bytes(2**23 + me))]\n"
        "facts = [os.environ.get(name) for name in ('OWN', 'NAMED', 'UNNAMED')]\n"
        "print(popdist.getLocalInstanceIndex(), popdist.getDeviceId(), sum(sizes) - 2**25, *facts)"
    )
    flags = ["--host", ",".join(reversed(HOSTS)), "--mpi-global-args=--tag-output -x NAMED"]
    result = poprun(*flags, "--num-instances=4", "--num-replicas=4", *python(program))
    assert sorted(result.stdout.splitlines()) == [
        "[1,0]<stdout>:0 0 6 127.0.0.3 sent None",
        "[1,1]<stdout>:1 1 6 127.0.0.3 sent None",
        "[1,2]<stdout>:0 0 6 127.0.0.2 sent None",
        "[1,3]<stdout>:1 1 6 127.0.0.2 sent None",
    ], result.stderr


@pytest.mark.parametrize(
    ("program", "status", "message"),
    [
        ("if me: sys.exit(7)\ntime.sleep(600)", 7, "instance 1 on 127.0.0.3 failed with status 7"),
        ("if not me: popdist.synchronize()", 1, "Instance 1 ended while instance 0 waited"),
    ],
)
def test_a_failure_ends_the_run_and_the_workers_take_another(workers, program, status, message):
    result = poprun(*TWO, *python(program))
    assert (result.returncode, message in result.stderr) == (status, True)
    # One write each: print makes two, between which the other instance's can land.
    assert sorted(poprun(*TWO, *python("os.write(1, b'%d\\n' % me)")).stdout.split()) == ["0", "1"]


@pytest.mark.parametrize("victim", ["launcher", "worker"])
def test_no_instance_outlives_the_launcher_or_a_worker(workers, victim, tmp_path):
    os.mkfifo(tmp_path / "alive")
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    program = f"held = open('{tmp_path}/alive', 'w'); os.write(1, b'up\\n'); time.sleep(600)"
    with subprocess.Popen(
        [*POPRUN, *TWO, *python(program)], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        assert [run.stdout.readline() for _ in range(2)] == [b"up\n"] * 2
        (run if victim == "launcher" else workers[1]).send_signal(signal.SIGKILL)
        errors = run.communicate(timeout=60)[1]
    assert victim == "launcher" or b"The connection to 127.0.0.3 was lost" in errors
    os.set_blocking(alive, True)
    assert os.read(alive, 1) == b""  # it returns when the last writer has ended
    os.close(alive)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"IPUSIM_POPRUN_KEY": "another job's"}, "Cannot use the host 127.0.0.3: its IPUSIM_POPRUN_KEY"),
        ({"IPUSIM_IPUS": "1"}, "On 127.0.0.3: 2 replica(s) × 1 IPU(s) need 2 IPU(s), and this machine has 1"),
    ],
)
def test_all_start_or_none_does(start_worker, variables, message, tmp_path):
    start_worker(HOSTS[0])
    start_worker(HOSTS[1], **variables)
    result = poprun(*TWO, "touch", tmp_path / "started")
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
    assert not (tmp_path / "started").exists()


def test_the_launcher_waits_for_a_late_worker_but_not_for_ever(start_worker, monkeypatch):
    start_worker(HOSTS[0])
    monkeypatch.setattr(launcher, "CONNECT_SECONDS", 0)
    with pytest.raises(SimulatorError, match=r"Cannot reach 127.0.0.3 .* poprun-worker runs there"):
        launcher.run_on_workers(arguments.parse([*TWO, "true"]))
    with subprocess.Popen([*POPRUN, *TWO, "true"], stderr=subprocess.PIPE) as run:
        assert b"waiting for 127.0.0.3" in run.stderr.readline()
        start_worker(HOSTS[1])
        assert run.wait(60) == 0


def test_without_a_key_nothing_listens_or_connects():
    for command in (WORKER, [*POPRUN, "--host", ",".join(HOSTS), *TWO, "true"]):
        assert "IPUSIM_POPRUN_KEY" in subprocess.run(command, capture_output=True, text=True).stderr
