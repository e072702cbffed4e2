"""What forward cannot do on an IPU is refused in plain words."""

import pytest
import torch
from models import on_ipu, options
from torch import nn

import poptorch

X = torch.ones(2, 4)


@pytest.mark.parametrize("name", ["weight", "average"])
def test_assigning_the_data_of_a_weight_is_refused_and_leaves_it_whole(name):
    def forward(self, x):
        getattr(self, name).data = getattr(self, name) * 0.9 + x.mean(0)
        return x

    wrapped = on_ipu(forward, weight=nn.Parameter(torch.ones(4)), average=torch.ones(4))
    with pytest.raises(poptorch.Error, match=f"reassigns {name}.data.*copy_"):
        wrapped(X)
    assert getattr(wrapped, name).tolist() == [1] * 4


def test_moving_a_layer_to_where_it_is_assigns_nothing():
    wrapped = on_ipu(lambda self, x: self.layer.to(x.device)(x), layer=nn.Linear(4, 4))
    torch.testing.assert_close(wrapped(X), wrapped.layer(X))


def test_assigning_the_data_of_an_activation_is_refused():
    def forward(self, x):
        x.data = x.data.sign()

    with pytest.raises(poptorch.Error, match=r"data of an activation.*detach"):
        on_ipu(forward)(X)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda x: x.sum().backward(), "runs the backward pass itself"),
        (lambda x: torch.autograd.grad(x.requires_grad_().sum(), x), "runs the backward pass itself"),
        (lambda x: torch.tensor([x[0, 0], x[0, 1]]), "torch.stack"),
    ],
)
def test_errors_of_the_trace_give_a_remedy(function, remedy):
    with pytest.raises(poptorch.Error, match=remedy):
        on_ipu(lambda self, x: function(x))(X)


def test_a_distribution_checks_its_arguments_only_on_the_host():
    wrapped = on_ipu(lambda self, x: torch.distributions.Normal(x, 1.0).log_prob(x))
    torch.testing.assert_close(wrapped(X), wrapped.model(X))
    with pytest.raises(ValueError, match="scale"):
        torch.distributions.Normal(X, -1.0)


@pytest.mark.parametrize(
    "function",
    [
        nn.functional.cross_entropy,
        lambda x, labels: x.gather(1, labels[:, None]),
        lambda x, labels: nn.functional.one_hot(labels, 4),
    ],
)
def test_labels_may_be_narrowed_inside_forward(function):
    x, labels = torch.randn(2, 4), torch.tensor([0, 1])
    result = on_ipu(lambda self, x, labels: function(x, labels.int()))(x, labels)
    torch.testing.assert_close(result, function(x, labels), check_dtype=False)


@pytest.mark.parametrize("convert", [torch.jit.script, lambda module: torch.jit.trace(module, X)])
def test_torchscript_is_refused_unless_it_is_a_part_without_weights(convert):
    for model in (convert(nn.Linear(4, 4)), convert(nn.ReLU()), nn.Sequential(convert(nn.Linear(4, 4)))):
        with pytest.raises(poptorch.Error, match=r"TorchScript.*without torch.jit"):
            poptorch.inferenceModel(model, options())(X)
    assert poptorch.inferenceModel(nn.Sequential(convert(nn.ReLU())), options())(-X).eq(0).all()


def test_an_index_or_a_label_out_of_range_names_its_layer():
    wrapped = on_ipu(
        lambda self, ids, labels: self.loss(self.words(ids), labels),
        words=nn.Embedding(3, 2),
        loss=nn.CrossEntropyLoss(),
    )
    good, bad = torch.tensor([1]), torch.tensor([7])
    with pytest.raises(IndexError, match=r"out of range.*\n.*the module words.*check the data"):
        wrapped(bad, good)
    with pytest.raises(IndexError, match=r"Target 7.*\n.*the module loss"):
        wrapped(good, bad)


@pytest.mark.parametrize("wrap", [poptorch.inferenceModel, poptorch.trainingModel])
@pytest.mark.parametrize("make", [lambda: nn.LazyLinear(4), lambda: nn.LazyBatchNorm1d(affine=False)])
def test_a_lazy_module_is_refused_until_it_has_its_sizes(wrap, make):
    model = nn.Sequential(make(), nn.Linear(4, 2))
    with pytest.raises(poptorch.Error, match=r"module 0 has no shape yet.*once on the CPU"):
        wrap(model)(X)
    expected = model.eval()(X)
    torch.testing.assert_close(poptorch.inferenceModel(model)(X), expected)
