import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from models import linear_loss, on_ipu, options, scalar_model
from torch import nn

import poptorch
from poptorch._optimizers.rounding import StochasticRounder

HALF, FLOAT = torch.float16, torch.float32


def half(*values):
    return torch.tensor(values, dtype=HALF)


@pytest.mark.parametrize("function", [lambda x: x * x / x, lambda x: x.clone().mul_(x).div_(x)])
def test_every_intermediate_result_is_rounded(function):
    assert on_ipu(lambda self, x: function(x))(half(300, 1e-4, 2)).tolist() == [math.inf, 0, 2]


def test_half_with_float_gives_float():
    wrapped = on_ipu(lambda self, x, y: (x + y, x @ y, torch.cat([x, y]), x * 2.0, x.float(), y.half()))
    results = wrapped(torch.ones(2, 2).half(), torch.ones(2, 2))
    assert [result.dtype for result in results] == [FLOAT, FLOAT, FLOAT, HALF, FLOAT, HALF]


@pytest.mark.parametrize(("weights", "inputs"), [(HALF, FLOAT), (FLOAT, HALF), (HALF, HALF)])
@pytest.mark.parametrize("make_layer", [lambda: nn.Linear(3, 2), lambda: nn.Conv1d(2, 2, 3)])
def test_linear_and_convolution_return_the_type_of_their_input(make_layer, weights, inputs):
    layer, x = make_layer().to(weights), torch.randn(1, 2, 3).to(inputs)
    result = poptorch.inferenceModel(layer, options())(x)
    torch.testing.assert_close(result, layer.float()(x.float()).to(inputs), atol=0, rtol=0)


def trained_weight(x, opts=None, weight=0.0, calls=1, loss=linear_loss, size=1, **optimizer):
    model = scalar_model(loss, weight, HALF, size)
    wrapped = poptorch.trainingModel(
        model, opts or options(), poptorch.optim.SGD(model.parameters(), **optimizer)
    )
    for _ in range(calls):
        wrapped(x)
    return model.w.float().mean().item()


def tiny_loss(w, x):
    return poptorch.identity_loss(w * x * 2**-14 * 2**-14, "sum")


def test_gradients_underflow_unless_the_loss_is_scaled():
    assert trained_weight(half(1), loss=tiny_loss, lr=2**28) == 0
    assert trained_weight(half(1), loss=tiny_loss, lr=2**28, loss_scaling=1024) == -1
    assert trained_weight(half(1000), lr=1, loss_scaling=1024) == -math.inf


def test_automatic_loss_scaling_skips_updates_that_overflow():
    opts = options()
    opts.Training.setAutomaticLossScaling(True)
    assert trained_weight(half(1000), opts, calls=5, lr=1, loss_scaling=1024) == -1000


def test_a_half_accumulator_overflows_unless_the_mean_is_a_running_one():
    def weight(dtype, strategy):
        opts = options(accumulation=2)
        opts.Training.setMeanAccumulationAndReplicationReductionStrategy(strategy)
        return trained_weight(half(40000, 40000), opts, lr=1, accum_type=dtype)

    post, running = poptorch.MeanReductionStrategy.Post, poptorch.MeanReductionStrategy.Running
    assert [weight(FLOAT, post), weight(HALF, post), weight(HALF, running)] == [-40000, -math.inf, -40000]


def test_tiny_updates_are_lost_unless_rounding_is_stochastic():
    def weight(stochastic):
        opts = options(100)
        opts.Precision.enableStochasticRounding(stochastic)
        return trained_weight(torch.ones(100).half(), opts, weight=1.5, size=1000, lr=1e-4)

    assert weight(False) == 1.5
    assert weight(True) == pytest.approx(1.49, abs=5e-4)


@given(st.floats(-65504, 65504, width=32))
def test_stochastic_rounding_picks_a_neighbour_without_bias(value):
    torch.manual_seed(0)
    values = torch.full((20_000,), value)
    ROUNDER(values)
    low, high = values.min().item(), values.max().item()
    spacing = max(abs(value) * 2**-10, 2**-24)
    assert torch.equal(values, values.half().float())
    assert high - low <= (0 if half(value).item() == value else spacing)
    assert values.double().mean().item() == pytest.approx(value, abs=spacing / 50)


ROUNDER = StochasticRounder()


def test_floating_point_exceptions_name_the_operation():
    opts = options()
    opts.Precision.enableFloatingPointExceptions(True)
    wrapped = on_ipu(lambda self, x: x.exp(), opts)
    assert wrapped(half(0)) == 1
    with pytest.raises(poptorch.Error, match="exp overflowed"):
        wrapped(half(12))
