"""docs/simulator/poptorch.md lists every public name, and what it says of each is so."""

import enum
import inspect
import re
import types
from pathlib import Path

import pytest
import torch
from models import Function, Regression, options
from throwaway_image import ROOT

import poptorch
from poptorch import optim
from poptorch._options import branches

BRANCHES = ("Training", "Precision", "TensorLocations", "Distributed", "Jit", "_Popart")
# Classes whose methods the page lists. It lists an inherited method once, under the first of them.
CLASSES = (
    *("Options", "PoplarExecutor", "TensorLocationSettings", "DataLoader", "Block", "Stage", "Phase"),
    *("PipelinedExecution", "ShardedExecution", "ParallelPhasedExecution", "SerialPhasedExecution"),
)


def listed(heading):
    page = (ROOT / "docs/simulator/poptorch.md").read_text()
    section = page.split(f"## {heading}\n")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("|")]
    return [name for cell in cells for name in re.findall(r"`([^`]+)`", cell)]


HONOURED, WITHOUT_EFFECT, REFUSED = map(listed, ("Honoured", "Without effect", "Refused"))


def public_names():
    names = {*poptorch.__all__, *(f"optim.{name}" for name in optim.__all__)}
    owners = {name: getattr(poptorch, name) for name in CLASSES}
    owners.update({name: type(getattr(poptorch.Options(), name)) for name in BRANCHES})
    owners["VariableAttributes"] = optim.VariableAttributes
    seen = set()
    for owner, kind in owners.items():
        own = [base for base in kind.__mro__ if base.__module__.startswith("poptorch") and base not in seen]
        seen.update(own)
        names.update(f"{owner}.{name}" for base in own for name in vars(base) if not name.startswith("_"))
    keys = branches.POPART_HONOURED | branches.POPART_WITHOUT_EFFECT
    names = names - {"_Popart.set"} | {f"_Popart.set({key})" for key in keys}

    def arguments(family, kinds):
        return {name for kind in kinds for name in inspect.signature(getattr(family, kind)).parameters}

    kinds = ["SGD", "Adam", "AdamW", "RMSprop"]
    return names | {
        f"optim({name})" for name in arguments(optim, [*kinds, "LAMB"]) - arguments(torch.optim, kinds)
    }


def test_the_page_lists_every_public_name_once():
    assert sorted([*HONOURED, *WITHOUT_EFFECT, *REFUSED]) == sorted(public_names())
    exported = {
        name for name, value in vars(poptorch).items() if name[0] != "_" and not inspect.ismodule(value)
    }
    assert exported <= set(poptorch.__all__)


def test_every_honoured_name_is_used_by_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py") if path != Path(__file__))
    assert [
        name for name in HONOURED if not re.search(rf"\b{re.findall(r'[A-Za-z_]+', name)[-1]}\b", tests)
    ] == []


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_name_says_so(name):
    owner, _, method = name.rpartition(".")
    owners = {"": poptorch, "Options": options(), "PoplarExecutor": poptorch.inferenceModel(Regression())}
    with pytest.raises(poptorch.Error, match="is not simulated"):
        getattr(owners[owner], method)(*([] if owner == "PoplarExecutor" else [1, "two"]))


OVERLAP = poptorch.OverlapMode.OverlapAccumulationLoop
# What to call each name with, where True will not do.
ARGUMENTS = {
    "setAvailableMemoryProportion": [{"IPU0": 0.1}],
    "numIOTiles": [64],
    "syncPattern": [poptorch.SyncPattern.SinglePipeline],
    "setTensorsLiveness": [poptorch.Liveness.OffChipAfterFwd],
    "setPartialsType": [torch.half],
    "traceModel": [False],
    "maxRepeatLogs": [1],
    "sourceLocationExcludes": [["a"]],
    "set_available_memory": [0.1],
    "set_overlap_for_input": [OVERLAP],
    "set_overlap_for_output": [OVERLAP],
    "nop": [],
    "MultiConv": [],
    "Attribute": [],
    **{name: ["a"] for name in ("modelName", "logDir", "appendToLocationExcludes")},
    **{name: [{"a": True}] for name in ("setPatterns", "setEngineOptions")},
}


def trained_using(name):
    """Half-precision training with one name in use: its results, weights and estimated memory."""
    torch.manual_seed(0)
    opts, location, phases = (
        options(2, 2),
        poptorch.TensorLocationSettings(),
        poptorch.SerialPhasedExecution("0"),
    )
    owner, _, last = name.rpartition(".")
    arguments = ARGUMENTS.get(last, [True])
    owners = {
        "Options": opts,
        "TensorLocationSettings": location,
        **{one: getattr(opts, one) for one in BRANCHES},
    }
    if last.startswith("set("):
        opts._Popart.set(last[4:-1], 1)
    elif owner:
        getattr(phases if "Phased" in owner else owners[owner], last)(*arguments)
    opts.setExecutionStrategy(phases).TensorLocations.setWeightLocation(location)
    helper = None if owner else vars(poptorch).get(name)

    def forward(self, x):
        if inspect.isclass(helper):
            with helper(*arguments):
                return self.net(x, x)
        return self.net(helper(x, *arguments) if helper else x, x)

    model = Function(forward, net=Regression()).half()
    extra = {name[6:-1]: 64} if name.startswith("optim(") else {}
    wrapped = poptorch.trainingModel(
        model, opts, optim.SGD(model.parameters(), lr=0.1, momentum=0.5, **extra)
    )
    results = wrapped(torch.randn(8, 4).half())
    return [one.tolist() for one in (*results, *model.parameters())], wrapped._memory_estimate


def test_names_without_effect_change_nothing():
    usual = trained_using("")
    inert = (enum.EnumMeta, types.ModuleType)
    usable = [name for name in WITHOUT_EFFECT if not isinstance(vars(poptorch).get(name), inert)]
    assert [name for name in usable if trained_using(name) != usual] == []
    assert trained_using("Precision.enableStochasticRounding") != usual
