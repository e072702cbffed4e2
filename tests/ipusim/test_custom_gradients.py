import pytest
import torch
from models import Function, options
from torch import nn
from torch.utils.checkpoint import checkpoint

import poptorch

X = torch.ones(2, 4)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return -gradient


class BareReverse(Reverse):
    @staticmethod
    def forward(context, x):
        return x


def hooked(y):
    y.register_hook(torch.neg)
    return y


def model_with(step):
    return Function(lambda self, x: poptorch.identity_loss(step(self.layer(x)), "sum"), layer=nn.Linear(4, 4))


@pytest.mark.parametrize(
    ("step", "prepare", "named"),
    [
        (Reverse.apply, id, "Reverse.backward"),
        (BareReverse.apply, id, "BareReverse.backward"),
        (hooked, id, "the hook on a tensor in forward"),
        (torch.relu, lambda layer: layer.weight.register_hook(torch.neg), "the hook on layer.weight"),
        (torch.relu, lambda layer: layer.register_full_backward_hook(print), "the backward hook on layer"),
    ],
)
def test_training_says_once_what_it_will_not_run(step, prepare, named, capsys):
    model = model_with(step)
    prepare(model.layer)
    poptorch.inferenceModel(model, options())(X)
    assert not capsys.readouterr().err
    wrapped = poptorch.trainingModel(model, options())
    wrapped(X)
    wrapped(X)
    assert capsys.readouterr().err.count(f"will not run {named}.") == 1


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_pytorchs_own_functions_pass_in_silence(capsys):
    poptorch.trainingModel(model_with(lambda y: checkpoint(torch.relu, y)), options())(X)
    assert not capsys.readouterr().err
