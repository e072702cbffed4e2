"""Exclusive attachment between real processes, and the gc-* tools that show it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import torch
from models import linear_loss, on_ipu, options, scalar_model

import gcipuinfo
import poptorch
from ipusim import devices, hardware
from ipusim.errors import AcquireError
from poptorch import _poplar_executor

ONE = torch.ones(1)
HOLD = """
import os, sys, time
from ipusim import devices
lease = devices.acquire(int(sys.argv[1]), model="a model", memory_bytes=[5 * 2**20])
if os.fork() == 0:  # like a data loader's worker, which outlives a killed parent for a while
    print("holding", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def hold():
    started = []

    def start(count, notebook="work/first.ipynb"):
        environment = {**os.environ, "JPY_SESSION_NAME": notebook}
        command = [sys.executable, "-c", HOLD, str(count)]
        started.append(
            subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert started[-1].stdout.readline() == b"holding\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_device_ids():
    assert [list(device.ipus) for device in hardware.devices(4)] == [
        [0],
        [1],
        [2],
        [3],
        [0, 1],
        [2, 3],
        [0, 1, 2, 3],
    ]


def test_the_error_names_the_notebook_and_killing_it_frees_the_ipus(hold):
    holder = hold(16)
    wrapped = on_ipu(lambda self, x: x + 1)
    with pytest.raises(
        poptorch.Error, match=rf"(?s)Failed to acquire 1 IPU.*notebook work/first.ipynb \(PID {holder.pid}\)"
    ):
        wrapped(ONE)
    holder.kill()
    holder.wait()
    assert wrapped(ONE) == 2


def test_only_aligned_groups_exist(monkeypatch):
    monkeypatch.setenv("IPUSIM_IPUS", "4")
    ends = [devices.acquire(1, model="a model", device_id=ipu) for ipu in (0, 3)]
    with pytest.raises(AcquireError, match="only to one of these: IPUs 0-1, IPUs 2-3"):
        devices.acquire(2, model="another")
    ends[1].release()
    assert devices.acquire(2, model="another").device.id == 5


def test_racing_processes_never_share_an_ipu():
    program = (
        "import sys; from ipusim import devices; lease = devices.acquire(2, model='m');"
        "print(lease.device.id, flush=True); sys.stdin.read()"
    )
    racers = [
        subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for _ in range(8)
    ]
    ids = sorted(int(racer.stdout.readline()) for racer in racers)
    for racer in racers:
        racer.communicate()
    assert ids == list(range(16, 24))


def test_a_model_can_wait_for_ipus(hold, monkeypatch):
    monkeypatch.setenv("POPTORCH_WAIT_FOR_IPU", "1")
    threading.Timer(0.3, hold(16).kill).start()
    assert on_ipu(lambda self, x: x + 1)(ONE) == 2


def test_gc_monitor(image, hold):
    assert (
        "No attached processes in partition p1"
        in image.run("gc-monitor", IPUOF_VIPU_API_PARTITION_ID="p1").stdout
    )
    holder = hold(2, notebook="实验\n\x1b[2J.ipynb")
    assert "has 16 reconfigurable IPUs (simulated)" in image.run("gc-monitor").stdout
    table = image.run("gc-monitor", "--no-card-info").stdout
    assert "M2000" not in table
    assert ["实验??[2J.ipynb" in line for line in table.splitlines() if f" {holder.pid} " in line] == [
        True,
        True,
    ]

    report = json.loads(image.run("gc-monitor", "-j").stdout)
    ipus = [ipu for card in report["cards"] for ipu in card["ipus"]]
    assert (report["simulated"], len(report["cards"])) == (True, 4)
    assert [ipu["PID"] for ipu in ipus] == [holder.pid] * 2 + [None] * 14
    assert (ipus[0]["notebook"], ipus[0]["estimated_memory_bytes"]) == ("实验\n\x1b[2J.ipynb", 5 * 2**20)


def test_gc_info_and_gc_inventory(image, hold):
    holder = hold(1)
    assert image.run("gc-info", "-l").stdout.count("Multi IPU") == 15
    described = image.run("gc-info", "-d", "0", "-i").stdout
    assert "remote buffers supported: 1" in described
    assert f"user process id: {holder.pid}" in described
    assert image.run("gc-info", "-d", "30", "--ipu-count").stdout == "16\n"
    inventory = json.loads(image.run("gc-inventory", "-j").stdout)["devices"]
    assert inventory[0]["remote buffers"] == "1"
    assert inventory == gcipuinfo.gcipuinfo().getDevices()


def test_the_tools_explain_bad_input(image):
    assert "There is no device 31" in image.run("gc-reset", "-d", "31", check=False).stderr
    assert "Set it to one of 0, 1, 2, 4" in image.run("gc-monitor", check=False, IPUSIM_IPUS="3").stderr
    assert "no IPUs" in image.run("gc-monitor", IPUSIM_IPUS="0").stdout


def test_gc_reset_asks_first_and_kills_a_holder_that_is_stuck(image, hold):
    polite, stuck = hold(2), hold(2)
    stuck.send_signal(signal.SIGSTOP)
    assert "Detached a model" in image.run("gc-reset", "-d", "1").stdout
    assert "Killed a model" in image.run("gc-reset", "-d", "2", "--timeout", "0.2").stdout
    assert (polite.poll(), stuck.wait(), devices.holders()) == (None, -signal.SIGKILL, {})


def training_then_reset():
    model = scalar_model(linear_loss, weight=0.0)
    wrapped = poptorch.trainingModel(
        model, options(), poptorch.optim.SGD(model.parameters(), lr=1, momentum=0.5)
    )
    wrapped(ONE)
    assert devices.reset(devices.holders()[0], patience=30)
    assert not wrapped.isAttachedToDevice()
    return wrapped


def test_an_idle_model_carries_on_after_a_reset(monkeypatch):
    monkeypatch.setattr(_poplar_executor, "BUSY_SECONDS", 0)
    wrapped = training_then_reset()
    wrapped(ONE)
    assert wrapped.w == -2.5


def test_a_running_loop_is_stopped_by_a_reset_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(_poplar_executor, "BUSY_SECONDS", time.time())
    wrapped = training_then_reset()
    with pytest.raises(poptorch.RecoverableError, match="gc-reset"):
        wrapped(ONE)
    assert not devices.holders()
    wrapped(ONE)
    assert wrapped.w == -2.5
