"""In float32, every way of spreading the work gives plain PyTorch's weights."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Function, Regression, assert_same_weights, batch, options
from torch import nn
from torch.nn import functional as F

import poptorch

OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True}),
    ("Adam", {"lr": 0.01, "weight_decay": 0.01}),
    ("AdamW", {"lr": 0.01, "betas": (0.8, 0.9)}),
    ("RMSprop", {"lr": 0.01}),
    ("RMSprop", {"lr": 0.01, "momentum": 0.5, "centered": True, "weight_decay": 0.01}),
]


@settings(max_examples=80)
@given(
    micro_batch=st.integers(1, 3),
    iterations=st.integers(1, 3),
    extra_accumulation=st.integers(0, 2),
    replicas=st.sampled_from([1, 2, 4]),
    ipus=st.sampled_from([(0,), (0, 0), (0, 1), (0, 1, 0), (0, 1, 2, 3)]),
    sharded=st.booleans(),
    summed=st.booleans(),
    optimizer=st.sampled_from(OPTIMIZERS),
    family=st.sampled_from([torch.optim, poptorch.optim]),
)
def test_training_equals_a_plain_loop(
    micro_batch, iterations, extra_accumulation, replicas, ipus, sharded, summed, optimizer, family
):
    torch.manual_seed(0)
    accumulation = extra_accumulation + (1 if sharded else 2 * len(ipus) - 1)
    opts = options(iterations, accumulation, replicas).outputMode(poptorch.OutputMode.All)
    if sharded:
        opts.setExecutionStrategy(poptorch.ShardedExecution())
    if summed:
        opts.Training.accumulationAndReplicationReductionType(poptorch.ReductionType.Sum)
    name, arguments = optimizer
    model = Regression(ipus)
    plain = copy.deepcopy(model)
    plain_optimizer = getattr(torch.optim, name)(plain.parameters(), **arguments)
    wrapped = poptorch.trainingModel(model, opts, getattr(family, name)(model.parameters(), **arguments))
    per_update = accumulation * replicas

    for _ in range(2):
        x, target = batch(micro_batch * per_update * iterations)
        expected = []
        for index, pair in enumerate(zip(x.split(micro_batch), target.split(micro_batch)), start=1):
            expected.append(plain(*pair)[1])
            (expected[-1] / (1 if summed else per_update)).backward()
            if index % per_update == 0:
                plain_optimizer.step()
                plain_optimizer.zero_grad()
        torch.testing.assert_close(wrapped(x, target)[1].flatten(), torch.stack(expected), atol=1e-5, rtol=0)
    wrapped.destroy()
    assert_same_weights(model, plain)


def in_place(self, x):
    hidden = self.layer(x)
    hidden[:, 0] = 1.5
    hidden += x
    result = torch.zeros(x.shape)
    result[1:] = hidden[:-1].sigmoid_()
    return result.unsqueeze_(0).transpose_(1, 2) * result.shape[1]


class TwiceExp(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        result = x.exp().mul_(2)
        context.slope = result.clone()
        return result

    @staticmethod
    def backward(context, gradient):
        return gradient * context.slope


def partly_frozen(self, x):
    with torch.no_grad():
        scale = self.layer(x)
    return self.layer(x) * scale + self.layer(x).detach() + self.layer.weight.data.sum()


def plainly(self, x):
    return self.layer(x)


def first(self, x):
    return self.layer(x)[0]


LAYERS = {
    "convolution and batch norm": (
        plainly,
        lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.MaxPool2d(2)),
        (4, 2, 8, 8),
    ),
    "transposed convolution": (
        plainly,
        lambda: nn.Sequential(nn.ConvTranspose2d(2, 4, 2), nn.GroupNorm(2, 4), nn.Upsample(scale_factor=2)),
        (2, 2, 3, 3),
    ),
    "instance norm": (
        plainly,
        lambda: nn.InstanceNorm1d(2, affine=True, track_running_stats=True),
        (3, 2, 5),
    ),
    "lstm": (first, lambda: nn.LSTM(4, 3), (5, 2, 4)),
    "gru": (first, lambda: nn.GRU(4, 3, batch_first=True), (2, 5, 4)),
    "transformer": (
        plainly,
        lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True),
        (2, 5, 4),
    ),
    "weight norm": (plainly, lambda: nn.utils.weight_norm(nn.Linear(4, 4)), (3, 4)),
    "in place": (in_place, lambda: nn.Linear(4, 4), (3, 4)),
    "no_grad and detach": (partly_frozen, lambda: nn.Linear(4, 4), (3, 4)),
    "autograd function": (lambda self, x: TwiceExp.apply(self.layer(x)), lambda: nn.Linear(4, 4), (3, 4)),
    "indexing": (
        lambda self, x: self.layer(x).topk(2).values[torch.tensor([2, 0])].T,
        lambda: nn.Linear(4, 4),
        (3, 4),
    ),
    "einsum": (
        lambda self, x: torch.einsum("ab,cb->ac", self.layer(x), x) * torch.ones(3, 3).tril(),
        lambda: nn.Linear(4, 4),
        (3, 4),
    ),
    "embedding": (
        lambda self, x: self.layer(x.argmax(1)) + F.one_hot(x.argmin(1), 4),
        lambda: nn.Embedding(4, 4),
        (3, 4),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 2e-2)])
def test_layers_train_as_in_pytorch(name, dtype, tolerance):
    function, make_layer, shape = LAYERS[name]

    def build():
        torch.manual_seed(0)
        return Function(
            lambda self, x: poptorch.identity_loss(function(self, x).sin(), "mean"), layer=make_layer()
        )

    model, plain = build().to(dtype), build().to(dtype).float()
    wrapped = poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=0.1))
    optimizer = torch.optim.SGD(plain.parameters(), lr=0.1)
    for x in torch.randn(3, *shape).to(dtype):
        expected = plain(x.float())
        expected.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.testing.assert_close(wrapped(x).float(), expected, atol=tolerance, rtol=0)
    assert_same_weights(model.float(), plain, tolerance)


def result_changed_through_a_view(hidden):
    result = hidden.exp()
    result[:, 0] = 0
    return result


def input_changed_afterwards(hidden):
    result = hidden.sin()
    return hidden.add_(1) * result


@pytest.mark.parametrize(
    ("overwriting", "plain_function"),
    [
        (lambda h: h.tanh().mul_(2), lambda h: h.tanh() * 2),
        (lambda h: h.relu_().sub_(1), lambda h: h.relu() - 1),
        (lambda h: h.mul_(h), lambda h: h * h),
        (result_changed_through_a_view, lambda h: h.exp() * torch.tensor([0, 1, 1, 1])),
        (input_changed_afterwards, lambda h: (h + 1) * h.sin()),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 1e-2)])
def test_overwriting_what_the_backward_pass_needs_keeps_the_gradient(
    overwriting, plain_function, dtype, tolerance
):
    def build(function):
        torch.manual_seed(0)
        return Function(
            lambda self, x: poptorch.identity_loss(function(self.layer(x)).sin(), "mean"),
            layer=nn.Linear(4, 4),
        )

    model, plain, x = build(overwriting).to(dtype), build(plain_function), torch.randn(3, 4)
    poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=1))(x.to(dtype))
    plain(x).backward()
    torch.optim.SGD(plain.parameters(), lr=1).step()
    assert_same_weights(model.float(), plain, tolerance)


def test_no_gradient_passes_through_a_buffer_from_one_micro_batch_to_the_next():
    def remember(self, x):
        self.memory.copy_((self.layer(x) + self.memory).tanh())
        return poptorch.identity_loss(self.memory.square(), "mean")

    model, inputs = Function(remember, layer=nn.Linear(4, 4)), torch.randn(3, 1, 4)
    model.register_buffer("memory", torch.zeros(1, 4))
    plain = copy.deepcopy(model)
    optimizer = torch.optim.SGD(plain.parameters(), lr=1)
    for x in inputs:
        plain(x).backward()
        optimizer.step()
        optimizer.zero_grad()
        plain.memory.detach_()
    poptorch.trainingModel(model, options(3), poptorch.optim.SGD(model.parameters(), lr=1))(inputs[:, 0])
    assert_same_weights(model, plain)
    assert not model.memory.requires_grad
