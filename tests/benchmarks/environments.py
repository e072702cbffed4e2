"""What an environment costs a restart, and a project's second workspace. The peer is Podbay itself."""

import time
from collections import defaultdict
from statistics import median

from tests.agent.services import commit
from tests.benchmarks.machine import in_turn, timed
from tests.benchmarks.podbay_up import podbay_up
from tests.benchmarks.report import Row
from tests.benchmarks.starts import warm_up

REPOSITORIES = {
    "bare": {"README.md": ""},
    "pip": {"requirements.txt": "statsmodels\nplotly\nxarray\n"},
    "conda": {"environment.yml": "dependencies: [statsmodels, plotly, xarray]\n"},
    "apt": {"apt.txt": "ffmpeg\n"},
}
LONGER_SECONDS = 0.2


def measure(runs):
    rows, workspaces = [], {}
    with podbay_up() as podbay:
        warm_up(podbay)
        for name, files in REPOSITORIES.items():
            podbay.repository = podbay.installation.root / name
            commit(podbay.repository, files)
            first, second = (_first_start(podbay, workspaces, name) for _ in range(2))
            if name != "bare":
                rows.append(Row(f"Second workspace and first, {name}", "s", [second], [first], at_most=0.2))
        ready, first_cell = _restart_each(podbay, workspaces, runs)
    for what, samples in (("ready", ready), ("first cell", first_cell)):
        bare = samples.pop("bare")
        at_most = 1 + LONGER_SECONDS / median(bare)
        for name, times in samples.items():
            rows.append(Row(f"Restart → {what}, {name} and bare", "s", times, bare, at_most=at_most))
    return rows


def _first_start(podbay, workspaces, name):
    podbay.settle()
    workspaces[name] = workspace = podbay.prepare()
    seconds = timed(podbay.start, workspace)
    podbay.stop(workspace)
    assert not workspace.record["warnings"], workspace.record
    return seconds


def _restart_each(podbay, workspaces, runs):
    ready, first_cell = defaultdict(list), defaultdict(list)
    for run in range(runs):
        for name in in_turn(list(workspaces), run):
            podbay.settle()
            began = time.perf_counter()
            jupyter = podbay.start(workspaces[name])
            ready[name].append(time.perf_counter() - began)
            assert jupyter.kernel().run("print(6 * 7)") == "42"
            first_cell[name].append(time.perf_counter() - began)
            podbay.stop(workspaces[name])
    return ready, first_cell
