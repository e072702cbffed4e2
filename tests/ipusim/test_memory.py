import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Function, linear_loss, options, scalar_model
from torch import nn

import ipusim
import poptorch
from ipusim.memory import Usage


def two_layers(self, x, labels):
    return nn.functional.cross_entropy(self.second(self.first(x).relu()), labels)


def estimate_of_two_layers(opts, second_ipu=0):
    second = poptorch.BeginBlock(nn.Linear(20, 5), ipu_id=second_ipu)
    model = Function(two_layers, first=nn.Linear(10, 20), second=second)
    wrapped = poptorch.trainingModel(model, opts, poptorch.optim.Adam(model.parameters()))
    samples = 8 * opts.Training.gradient_accumulation
    wrapped.compile(torch.ones(samples, 10), torch.zeros(samples, dtype=torch.int64))
    return ipusim.memory_estimate(wrapped).ipus


# With a micro-batch of 8, in bytes.
X, HIDDEN, LOGITS, LABELS = 8 * 10 * 4, 8 * 20 * 4, 8 * 5 * 4, 8 * 4
FIRST, SECOND = (10 * 20 + 20) * 4, (20 * 5 + 5) * 4


def test_a_small_network_worked_out_by_hand():
    weights = FIRST + SECOND
    # Backward needs the input, the ReLU's result, the logits and the labels.
    # The ReLU's two sides are the peak.
    assert estimate_of_two_layers(options()) == [
        Usage(weights, weights, 2 * weights, X + HIDDEN + LOGITS + LABELS, temporaries=2 * HIDDEN)
    ]


def test_a_small_pipeline_worked_out_by_hand():
    # The first stage has three micro-batches in flight. It stores their inputs, and recomputes the rest.
    assert estimate_of_two_layers(options(accumulation=3), second_ipu=1) == [
        Usage(FIRST, FIRST, 2 * FIRST, 3 * X + HIDDEN, temporaries=2 * HIDDEN),
        Usage(SECOND, SECOND, 2 * SECOND, HIDDEN + LABELS + LOGITS, temporaries=HIDDEN + LOGITS),
    ]


class Stack(nn.Module):
    def __init__(self, width, depth, recompute):
        super().__init__()
        self.recompute = recompute
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
            for _ in range(depth)
        )

    def forward(self, x):
        for layer in self.layers:
            x = poptorch.recomputationCheckpoint(layer(x)) if self.recompute else layer(x)
        return poptorch.identity_loss(x, "mean")


def compiled(
    width, depth, micro_batch, dtype=torch.float32, recompute=False, ipus=1, off_chip=False, sharded=False
):
    opts = options(replicas=2).connectionType(poptorch.ConnectionType.OnDemand)
    opts.setExecutionStrategy(poptorch.ShardedExecution())
    location = (
        poptorch.TensorLocationSettings().useOnChipStorage(not off_chip).useReplicatedTensorSharding(sharded)
    )
    opts.TensorLocations.setOptimizerLocation(location)
    with torch.device("meta"):
        model, x = Stack(width, depth, recompute).to(dtype), torch.ones(2 * micro_batch, width, dtype=dtype)
    poptorch.BeginBlock(model.layers[depth // 2], ipu_id=ipus - 1)
    wrapped = poptorch.trainingModel(model, opts, poptorch.optim.AdamW(model.parameters()))
    wrapped.compile(x)
    return wrapped


def peak(*args, **changes):
    return ipusim.memory_estimate(compiled(*args, **changes)).peak


@settings(max_examples=15)
@given(width=st.integers(64, 512), depth=st.integers(2, 6), micro_batch=st.integers(1, 64))
def test_the_estimate_moves_the_right_way(width, depth, micro_batch):
    usual = peak(width, depth, micro_batch)
    assert peak(width, depth, micro_batch + 1) > usual
    for change in (
        {"dtype": torch.half},
        {"recompute": True},
        {"ipus": 2},
        {"off_chip": True},
        {"sharded": True},
    ):
        assert peak(width, depth, micro_batch, **change) < usual, change


def test_the_error_shows_the_breakdown_and_changes_that_do_fit():
    with pytest.raises(poptorch.Error, match="Out of memory on tile 0") as raised:
        compiled(1024, 4, 4096)
    text = str(raised.value)
    assert all(part in text for part in ("638976", "Optimizer state", "Stashed activations", "estimate"))
    assert "off-chip" not in text  # it would help, but not enough
    for advice, size in {
        "half precision": peak(1024, 4, 4096, dtype=torch.half),
        "recomputationCheckpoint": peak(1024, 4, 4096, recompute=True),
        "a micro-batch of 2048 instead of 4096": peak(1024, 4, 2048),
    }.items():
        [line] = [line for line in text.splitlines() if advice in line]
        assert f"({size / 2**20:,.1f} MiB)" in line


def test_changes_are_combined_when_none_fits_alone():
    with pytest.raises(poptorch.Error, match=r"half precision.*, and off-chip"):
        compiled(2048, 5, 1)
    with pytest.raises(poptorch.Error, match="Spread the layers over more IPUs"):
        compiled(8192, 4, 1)


def test_a_model_that_does_not_fit_can_be_compiled_for_study_but_not_run(monkeypatch):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"debug.allowOutOfMemory": "true"}')
    wrapped = compiled(8192, 4, 1)
    assert not ipusim.memory_estimate(wrapped).fits
    with pytest.raises(poptorch.Error, match="Out of memory"):
        wrapped.attachToDevice()


def test_the_check_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("IPUSIM_MEMORY_CHECK", "off")
    assert not ipusim.memory_estimate(compiled(8192, 4, 1)).fits


def off_chip():
    return poptorch.TensorLocationSettings().useOnChipStorage(False)


@pytest.mark.parametrize(
    ("change", "part", "expected"),
    [
        (lambda opts: opts.TensorLocations.setWeightLocation(off_chip()), "weights", 0),
        (
            lambda opts: opts.TensorLocations.setWeightLocation(off_chip().minElementsForOffChip(21)),
            "weights",
            80,
        ),
        (lambda opts: opts.TensorLocations.setAccumulatorLocation(off_chip()), "gradients", 0),
        (lambda opts: opts.TensorLocations.setActivationLocation(off_chip()), "stashed_activations", HIDDEN),
        (lambda opts: opts._Popart.set("autoRecomputation", 0), "stashed_activations", 3 * (X + HIDDEN)),
    ],
)
def test_locations_and_recomputation_worked_out_by_hand(change, part, expected):
    opts = options(accumulation=3)
    change(opts)
    assert getattr(estimate_of_two_layers(opts, second_ipu=1)[0], part) == expected


@pytest.mark.parametrize(
    ("make_optimizer", "state_bytes"),
    [
        (lambda p: poptorch.optim.SGD(p, 1), 0),
        (lambda p: poptorch.optim.SGD(p, 1, momentum=0.9, velocity_accum_type=torch.half), 2),
        (lambda p: poptorch.optim.SGD(p, 1, momentum=0.9, use_combined_accum=True), 0),
        (lambda p: poptorch.optim.Adam(p, second_order_momentum_accum_type=torch.half), 6),
    ],
)
def test_optimizer_state_has_its_own_types_and_is_shared_among_replicas(make_optimizer, state_bytes):
    opts = options(replicas=4)
    location = poptorch.TensorLocationSettings().useReplicatedTensorSharding(True)
    opts.TensorLocations.setOptimizerLocation(location.minElementsForReplicatedTensorSharding(100))
    model = scalar_model(linear_loss, size=100)
    wrapped = poptorch.trainingModel(model, opts, make_optimizer(model.parameters()))
    wrapped.compile(torch.ones(4))
    assert ipusim.memory_estimate(wrapped).ipus[0].optimizer_state == state_bytes * 100 / 4
