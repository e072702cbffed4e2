"""What the server does with a cell's output while no tab takes it."""

import json
import time
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.jupyter import receive

NOTEBOOK = "old.ipynb"
WAIT = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\n"
SAVED = {"output_type": "stream", "name": "stdout", "text": "saved"}


class Tab:
    """A client of a notebook in format 4.4, whose cells each have a saved result unless they are `empty`."""

    def __init__(self, session, sources, empty=()):
        self.session, self.jupyter, self.id = session, session.jupyter, uuid4().hex
        cells = [
            {"cell_type": "code", "source": source, "metadata": {}, "execution_count": None}
            | {"outputs": [] if index in empty else [SAVED]}
            for index, source in enumerate(sources)
        ]
        notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
        self.jupyter.write(NOTEBOOK, json.dumps(notebook))
        self.kernel = self.jupyter.kernel(NOTEBOOK)
        self.kernel.socket.close()
        self.connect()
        self.kernel.run(f"def evaluate(): exec({WAIT!r}); print('fresh')")

    def connect(self):
        self.kernel.socket = self.jupyter.socket(
            f"api/kernels/{self.kernel.id}/channels?session_id={self.id}"
        )

    def tell(self, cells):
        route = f"podbay/outputs/{self.kernel.id}?tab={self.id}"
        self.jupyter.http.put(route, json={"cells": cells}).raise_for_status()

    def close(self):
        self.kernel.socket.close()
        route = f"api/kernels/{self.kernel.id}"
        eventually(lambda: not self.jupyter.http.get(route).json()["connections"], "no client")

    def go(self):
        (self.session.files / "go").touch()

    @property
    def cells(self):
        return [
            ("".join(cell["source"]), "".join("".join(each["text"]) for each in cell["outputs"]))
            for cell in json.loads((self.session.files / NOTEBOOK).read_text())["cells"]
        ]


def test_output_reaches_its_own_cell_among_twins_and_is_masked(host):
    sources = ["evaluate()", "train = 1", "evaluate()"]
    tab = Tab(host.start(secrets={"TOKEN": "a-long-secret"}), sources)
    tab.tell(list(zip("abc", sources, strict=True)))
    edited = "import os; print(os.environ['TOKEN'])"
    for cell, code in [("c", "evaluate()"), ("b", edited), ("never-saved", "evaluate()")]:
        tab.kernel.send(code, cellId=cell)
    tab.close()
    eventually(lambda: len(tab.cells) == 4, "the cells in the file")
    tab.go()
    eventually(lambda: tab.cells[-1][1], "the last cell's output")
    fresh = ("evaluate()", "fresh\n")
    assert tab.cells == [("evaluate()", "saved"), (edited, "***\n"), fresh, fresh]


@pytest.mark.full
@pytest.mark.parametrize("empty", [[], [2]])
def test_a_client_that_does_not_place_its_cells_overwrites_no_twin(host, empty):
    tab = Tab(host.start(), ["evaluate()", "train = 1", "evaluate()"], empty)
    tab.kernel.send("evaluate()", cellId="vscode-notebook-cell:/old.ipynb#X1")
    tab.close()
    tab.go()
    eventually(lambda: tab.cells[-1][1] == "fresh\n", "the output")
    assert [output for _, output in tab.cells] == ["saved"] * (3 - len(empty)) + ["fresh\n"]


@pytest.mark.full
def test_what_ends_while_a_laptop_sleeps_is_kept(host):
    tab = Tab(host.start(), ["evaluate()"])
    tab.kernel.send("evaluate()", cellId="a")
    tab.go()
    eventually(lambda: tab.cells == [("evaluate()", "fresh\n")], "Jupyter to give up on the tab", seconds=200)
    [run] = tab.jupyter.http.get(f"podbay/outputs/{tab.kernel.id}?tab={tab.id}").json()["runs"]
    assert run["outputs"][0]["text"] == "fresh\n"


FLOODS = {
    "lines": "for n in range(2400): print(('x' * 99 + '\\n') * 1000, end='')",
    "bursts": "for n in range(240): print('x' * 10**6, flush=True)",
    "displays": "for n in range(2400): display('x' * 10**5)",
}


def server_process(host, session):
    processes = host.first_process(session.endpoint.sandbox).children()
    [server] = (each for each in processes if "podbay_toolkit.server" in each.cmdline())
    return server


def peak_memory(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


@pytest.mark.parametrize("mode", ["docker"])
@pytest.mark.parametrize(
    "flood", ["lines", *(pytest.param(name, marks=pytest.mark.full) for name in ("bursts", "displays"))]
)
def test_a_flood_of_output_leaves_the_server_small_and_the_kernel_alive(host, flood):
    session = host.start(memory_bytes=512 * 2**20)
    tab = Tab(session, ["evaluate()"])
    server = server_process(host, session)
    before = peak_memory(server)
    tab.kernel.send("evaluate()", cellId="a")
    request = tab.kernel.send(f"{FLOODS[flood]}\nprint('the end')", cellId="b")
    tab.close()
    tab.go()
    file = session.files / NOTEBOOK
    eventually(lambda: time.sleep(1) or b'the end\\n"' in file.read_bytes(), "the last line", seconds=300)
    assert peak_memory(server) - before < 120 * 2**20 and file.stat().st_size < 12_000_000
    assert tab.jupyter.status()["out_of_memory_kills"] == 0

    tab.connect()
    replayed = ""
    while True:
        message = receive(tab.kernel.socket)
        replayed += message["content"].get("text", "").replace("x", "")
        is_idle = message["content"].get("execution_state") == "idle"
        if is_idle and message["parent_header"].get("msg_id") == request:
            break
    assert replayed.startswith("fresh\n[Output is left out here") and replayed.endswith("the end\n")


COUNT = "for n in range(5000): print(n, flush=True)"
NUMBERS = [str(n) for n in range(5000)]


@pytest.mark.parametrize("mode", ["docker"])
def test_a_kernel_waits_for_a_server_that_falls_behind(host):
    session = host.start()
    tab, server = Tab(session, ["evaluate()"]), server_process(host, session)
    tab.kernel.send(f"{WAIT}{COUNT}", cellId="a")
    tab.close()
    server.suspend()
    tab.go()
    time.sleep(3)
    server.resume()
    eventually(lambda: tab.cells[-1][1].endswith("4999\n"), "the last line")
    assert tab.cells[-1][1].splitlines() == NUMBERS


@pytest.mark.full
def test_a_listener_that_never_reads_does_not_stop_the_kernel(host):
    listen = (
        "import ipykernel, jupyter_client, time\n"
        "client = jupyter_client.BlockingKernelClient(connection_file=ipykernel.get_connection_file())\n"
        "client.load_connection_file(); deaf = client.connect_iopub(); time.sleep(1)\n"
    )
    tab = Tab(host.start(), ["evaluate()"])
    tab.kernel.send(f"{WAIT}{listen}{COUNT}", cellId="a")
    tab.close()
    tab.go()
    eventually(lambda: tab.cells[-1][1].endswith("4999\n"), "the last line")
    assert tab.cells[-1][1].splitlines() == NUMBERS
