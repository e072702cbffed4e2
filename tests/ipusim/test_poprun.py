import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from models import Regression, batch

import popdist
from ipusim.errors import SimulatorError
from ipusim.tools.poprun import arguments

POPRUN = [sys.executable, "-c", "from ipusim.tools.poprun import main; main()"]
TWO = ["--num-instances", "2", "--num-replicas=4"]


def poprun(*words):
    return subprocess.run([*POPRUN, *words], capture_output=True, text=True, timeout=200)


def python(program):
    return [
        sys.executable,
        "-c",
        f"import os, popdist, sys, time; me = popdist.getInstanceIndex()\n{program}",
    ]


def test_two_instances_equal_one_plain_process(tmp_path):
    result = poprun(*TWO, sys.executable, Path(__file__).with_name("poprun_program.py"), tmp_path)
    assert result.returncode == 0, result.stderr
    assert "different weights" not in result.stderr
    assert "Every instance must make the same number of training calls" in result.stdout
    for index in range(2):
        weights, held = torch.load(tmp_path / f"{index}.pt")
        torch.testing.assert_close(weights, weights_of_one_process(), atol=1e-5, rtol=0)
        assert held[0] == held[1] != held[2] == held[3]


def weights_of_one_process():
    torch.manual_seed(0)
    model, (x, target) = Regression(), batch(96)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)
    # Each instance has half of the data, and an update takes 12 samples from each.
    for rows in torch.arange(96).reshape(2, 4, 12).transpose(0, 1).reshape(4, 24):
        optimizer.zero_grad()
        model(x[rows], target[rows])[1].backward()
        optimizer.step()
    return model.state_dict()


def test_the_command_of_eidfs_lesson(monkeypatch):
    monkeypatch.setenv("IPUSIM_IPUS", "64")
    flags = "--allow-run-as-root 1 --vv --num-instances 1 --num-replicas 16 --mpi-global-args=--tag-output"
    result = poprun(
        *flags.split(), "--ipus-per-replica", "4", *python("print(popdist.getNumLocalReplicas())")
    )
    assert result.stdout == "[1,0]<stdout>:16\n"


@pytest.mark.parametrize("library", ["horovod", "mpi4py"])
def test_collective_operations_cross_the_instances(library):
    program = Path(__file__).with_name(f"{library}_program.py")
    result = poprun(*TWO, sys.executable, program)
    assert (result.returncode, result.stdout.count("checked")) == (0, 2), result.stderr


def test_under_another_launcher_mpi4py_refuses_to_run_alone(monkeypatch):
    command = [sys.executable, "-c", "from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(3))"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "3\n"
    monkeypatch.setenv("PMI_SIZE", "2")
    assert "Start the program with poprun" in subprocess.run(command, capture_output=True, text=True).stderr


def test_under_poprun_an_installed_mpi4py_gives_way(monkeypatch, tmp_path):
    (tmp_path / "mpi4py.py").write_text("__version__ = 'installed'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    command = python("import mpi4py; print(mpi4py.__version__)")
    assert subprocess.run(command, capture_output=True, text=True).stdout == "installed\n"
    assert poprun(*command).stdout == "3.1.3\n"


def test_each_instance_knows_its_place():
    facts = (
        "popdist.getNumInstances(), popdist.getNumTotalReplicas(), popdist.getNumLocalReplicas(), "
        "popdist.getReplicaIndexOffset(), popdist.getDeviceId(2), os.environ['A'], sys.argv[1], "
        "popdist.execute_on_instances({1}, len, 'abc')"
    )
    mpi = ["--mpi-global-args", "--tag-output", "--mpi-local-args=-x 'A=b c' --mca x y"]
    result = poprun("-vv", *TWO, "--ipus-per-replica", "2", *mpi, *python(f"print({facts})"), "--host")
    assert sorted(result.stdout.splitlines()) == [
        "[1,0]<stdout>:2 4 2 0 24 b c --host None",
        "[1,1]<stdout>:2 4 2 2 25 b c --host 3",
    ]
    assert poprun(*TWO, "--only-output-from-instance=1", *python("print(me)")).stdout == "1\n"
    assert (popdist.isPopdistEnvSet(), popdist.getNumInstances(), popdist.getInstanceIndex()) == (False, 1, 0)


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("sys.exit(7)", 7, "instance 1 failed with status 7"),
        ("os.kill(os.getpid(), 9)", 137, "instance 1 was killed by signal 9"),
    ],
)
def test_one_failing_instance_ends_the_rest(ending, status, message):
    # The child keeps the pipe open, so this returns only if it is ended too.
    result = poprun(*TWO, *python(f"popdist.synchronize()\nif me: {ending}\nos.system('sleep 600')"))
    assert (result.returncode, message in result.stderr) == (status, True)


def test_nobody_waits_for_an_instance_that_has_ended():
    result = poprun(*TWO, *python("if not me: popdist.synchronize()"))
    assert (result.returncode, "Instance 1 ended while instance 0 waited" in result.stderr) == (1, True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_instances_end_with_poprun(ending):
    command = [*POPRUN, *TWO, *python("os.write(1, b'up\\n'); time.sleep(600)")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        assert [launcher.stdout.readline() for _ in range(2)] == [b"up\n"] * 2
        launcher.send_signal(ending)
        # The pipe closes when the last process that has it ends.
        assert launcher.communicate(timeout=60)[0] == b""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--num-instances 2 --num-replicas 3 x", "multiple of --num-instances"),
        ("--num-replicas 3 x", "powers of two"),
        ("--num-replicas 16 --ipus-per-replica 2 x", "this machine has 16"),
        ("--num-replicas 2", "Name a program"),
        ("--host a,b x", "shared equally by 2 hosts"),
        ("--host a,a --num-instances 2 --num-replicas 2 x", "named twice"),
        ("--host a:2 x", "Slots"),
        ("--offline-mode yes x", "--offline-mode is not simulated"),
        ("--mpi-global-args --map-by x", "--map-by is not simulated"),
    ],
)
def test_a_launch_that_cannot_work_says_why(words, message):
    with pytest.raises(SimulatorError, match=message):
        arguments.parse(words.split())
