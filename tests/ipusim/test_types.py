"""The types of tensors inside forward, and what it changes in place."""

import pytest
import torch
from models import Function, linear_loss, on_ipu, options, scalar_model
from torch import nn

import poptorch


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(
    "function",
    [
        lambda n: n * n // 7,
        lambda n: (n + n) % 11,
        lambda n: n.clone().mul_(3) > 0,
        lambda n: (n**2).float(),
        lambda n: n.sum(dtype=n.dtype) / 2,
        lambda n: n.cumsum(0, dtype=n.dtype) < 0,
    ],
)
def test_integers_wrap_round_at_32_bits(function, dtype):
    n = torch.tensor([2**30 + 5, 2**30 + 77, 3], dtype=torch.int32)
    assert torch.equal(on_ipu(lambda self, n: function(n))(n.to(dtype)), function(n))


def test_forward_sees_narrow_types():
    seen = []
    on_ipu(lambda self, *inputs: seen.extend(one.dtype for one in inputs))(
        torch.ones(1).int(), torch.ones(1).double(), torch.ones(1).short()
    )
    assert seen == [torch.int32, torch.float32, torch.int16]


@pytest.mark.parametrize("norm", [nn.GroupNorm(2, 4), nn.LayerNorm(3), nn.BatchNorm1d(4)])
@pytest.mark.parametrize(("given", "weights"), [(torch.half, torch.float), (torch.float, torch.half)])
def test_a_norm_returns_the_type_of_its_input(norm, given, weights):
    x = torch.randn(2, 4, 3).to(given)
    result = poptorch.inferenceModel(norm.to(weights), options())(x)
    torch.testing.assert_close(result, norm.float()(x.float()).to(given))


def test_the_faster_group_norm_deals_channels_to_groups_in_turn():
    norm, x, opts = nn.GroupNorm(2, 6), torch.randn(2, 6, 3), options()
    nn.init.normal_(norm.weight)
    opts._Popart.set("groupNormStridedChannelGrouping", True)
    result = poptorch.inferenceModel(norm, opts)(x)
    for group in (0, 1):
        expected = nn.functional.group_norm(x[:, group::2], 1, norm.weight[group::2])
        torch.testing.assert_close(result[:, group::2], expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.half, torch.int64])
@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_an_input_that_is_changed_through_a_slice_reaches_the_caller(dtype, context):
    def forward(self, named, other):
        named["x"][:, 1:] += other
        return other

    wrapped = on_ipu(forward, options(2, replicas=2))
    with context():
        x, other = torch.zeros(4, 2, dtype=dtype), torch.arange(4).view(4, 1).to(dtype)
        for _ in range(2):
            wrapped({"x": x}, other)
    assert x.tolist() == [[0, 0], [0, 2], [0, 4], [0, 6]]


@pytest.mark.parametrize(
    "change",
    [
        torch.Tensor.t_,
        lambda y: y.unsqueeze_(0),
        lambda y: y.swapaxes_(0, 1),
        lambda y: y.as_strided_([3], [2]),
    ],
)
def test_forward_sees_a_shape_that_it_changed_in_place(change):
    def forward(self, x):
        change(y := x.clone())
        return y * len(y)

    x = torch.arange(6.0).view(2, 3)
    assert torch.equal(on_ipu(forward)(x), forward(None, x))


def test_training_writes_an_input_back_too_and_compiling_does_not():
    model, x = scalar_model(lambda w, x: linear_loss(w, x.mul_(2))), torch.ones(1)
    wrapped = poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=1))
    wrapped.compile(x)
    assert x == 1
    wrapped(x)
    assert (x, model.w) == (2, -1)


def test_a_loop_gets_its_inputs_by_value_and_changes_a_buffer_on_each_pass():
    def forward(self, x):
        def body(value):
            self.passes.add_(1)
            return value.add_(1)

        return poptorch.for_loop(3, body, [x])[0], x, self.passes

    x = torch.zeros(1)
    assert on_ipu(forward, passes=torch.zeros(1))(x) == (3, 0, 3)
    assert x == 0


def test_a_cast_by_the_sdks_own_operation():
    model = Function(lambda self, x: torch.ops.poptorch.internal_cast(x * 1e5, "FLOAT16"))
    for run in (model, poptorch.inferenceModel(model, options())):
        assert torch.equal(run(torch.ones(1)), torch.tensor([torch.inf]).half())
