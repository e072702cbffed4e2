"""From an API call to the first cell's result, alone and ten at once, and from a stop to free IPUs."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.machine import in_turn, timed
from tests.benchmarks.peer.hub import running_hub
from tests.benchmarks.podbay_up import DEFAULT_POOL, podbay_up
from tests.benchmarks.report import Row

CROWD = 10
# On the IPU Model, since the peer's sessions are given no IPUs.
TRAINING_STEP = """
import poptorch, torch

class Model(torch.nn.Linear):
    def forward(self, rows):
        return poptorch.identity_loss(super().forward(rows), "mean")

options = poptorch.Options().useIpuModel(True).showCompilationProgressBar(False)
model = Model(8, 2)
before = model.weight.clone()
poptorch.trainingModel(model, options, torch.optim.SGD(model.parameters(), lr=0.1))(torch.ones(4, 8))
print(42 * (not torch.equal(before, model.weight)))
"""


def first_cell(side, workspace, code="print(6 * 7)"):
    kernel = side.start(workspace).kernel()
    printed = kernel.run(code)
    assert printed == "42", printed
    kernel.socket.shutdown()  # the kernel lives on, as it does when a tab is closed


def warm_up(side):
    """Untimed: reads the programs from disk."""
    first_cell(side, workspace := side.prepare())
    side.stop(workspace)


def alone(runs):
    assert DEFAULT_POOL >= 2, "a new workspace and its restart each take a warm sandbox"
    new, restarted, stopped = defaultdict(list), defaultdict(list), defaultdict(list)
    with (
        running_hub() as peer,
        podbay_up() as warm,
        podbay_up(mode="docker-user") as user,
        podbay_up(pool=0) as cold,
    ):
        sides = [warm, user, cold, peer]
        for side in sides:
            warm_up(side)
        for run in range(runs):
            for side in in_turn(sides, run):
                warm.settle()  # whoever is next, since refilling takes processor time
                user.settle()
                workspace = side.prepare()
                new[side].append(timed(first_cell, side, workspace))
                stopped[side].append(timed(side.stop, workspace))
                restarted[side].append(timed(first_cell, side, workspace))
                side.stop(workspace)
    return [
        Row("API call → first cell, new workspace", "s", new[warm], new[peer], at_most=0.1),
        Row("API call → first cell, restarted", "s", restarted[warm], restarted[peer], at_most=0.1),
        Row("As an ordinary user, new workspace", "s", new[user], new[peer], at_most=0.2),
        Row("As an ordinary user, restarted", "s", restarted[user], restarted[peer], at_most=0.2),
        Row("With no pool, new workspace", "s", new[cold], new[peer], at_most=0.3),
        Row("With no pool, restarted", "s", restarted[cold], restarted[peer], at_most=0.3),
        Row("Stop → IPUs free", "s", stopped[warm], stopped[peer], at_most=1),
    ]


def training(runs):
    seconds = defaultdict(list)
    with running_hub() as peer, podbay_up() as podbay:
        for run in range(runs + 1):
            for side in in_turn([podbay, peer], run):
                podbay.settle()
                seconds[side].append(timed(first_cell, side, workspace := side.prepare(), TRAINING_STEP))
                side.stop(workspace)
    return [Row("API call → first training step", "s", seconds[podbay][1:], seconds[peer][1:])]


def crowd(runs):
    last = defaultdict(list)
    with running_hub() as peer, podbay_up(pool=CROWD) as large, podbay_up() as usual:
        sides = [large, usual, peer]
        for side in sides:
            warm_up(side)
        for run in range(runs):
            for side in in_turn(sides, run):
                large.settle()
                usual.settle()
                workspaces = [side.prepare() for _ in range(CROWD)]
                last[side].append(timed(_all_at_once, first_cell, side, workspaces))
                _all_at_once(type(side).stop, side, workspaces)
    return [
        Row("Ten starts at once, pool of ten", "s", last[large], last[peer], at_most=0.3),
        Row("Ten starts at once, default pool", "s", last[usual], last[peer], at_most=0.5),
    ]


def _all_at_once(action, side, workspaces):
    with ThreadPoolExecutor(len(workspaces)) as threads:
        list(threads.map(lambda workspace: action(side, workspace), workspaces))
