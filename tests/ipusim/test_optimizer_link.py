"""An optimizer's state and parameters reach the device, or a warning says that they do not."""

import copy

import pytest
import torch
from models import Function, Regression, assert_same_weights, options
from torch import nn

import poptorch
from ipusim import executables
from poptorch import optim

DATA = torch.arange(16.0).view(2, 2, 4).sin()


def start(kind=optim.Adam):
    torch.manual_seed(0)
    model = Regression((0, 0))
    optimizer = kind(model.parameters(), lr=0.1)
    return model, optimizer, poptorch.trainingModel(model, options(), optimizer)


def train(wrapped, steps=3):
    for _ in range(steps):
        wrapped(*DATA)


def trained_for(steps):
    model, _, wrapped = start()
    train(wrapped, steps)
    wrapped.destroy()
    return model


def test_a_checkpoint_survives_busy_ipus():
    saved_model, saved_optimizer, wrapped = start()
    train(wrapped)
    wrapped.destroy()
    model, optimizer, wrapped = start()
    model.load_state_dict(saved_model.state_dict())
    optimizer.load_state_dict(saved_optimizer.state_dict())
    hog = poptorch.inferenceModel(nn.ReLU(), options(replicas=16))
    hog(torch.ones(16))
    with pytest.raises(poptorch.Error, match="Failed to acquire"):
        train(wrapped)
    hog.destroy()
    train(wrapped)
    assert_same_weights(model, trained_for(6), tolerance=0)


@pytest.mark.parametrize("rename", [lambda m: m, lambda m: Function(lambda self, *a: self.net(*a), net=m)])
def test_state_follows_its_parameters_to_a_new_wrapper(rename, capsys):
    model, optimizer, wrapped = start()
    train(wrapped)
    wrapped.destroy()
    train(poptorch.trainingModel(rename(model), options(), optimizer))
    assert_same_weights(model, trained_for(6), tolerance=0)
    assert not capsys.readouterr().err


def test_a_checkpoint_from_before_training_clears_the_state():
    model, optimizer, wrapped = start()
    weights, state = copy.deepcopy([model.state_dict(), optimizer.state_dict()])
    train(wrapped)
    wrapped.load_state_dict(weights)
    optimizer.load_state_dict(state)
    train(wrapped)
    assert_same_weights(model, trained_for(3), tolerance=0)


def test_an_export_resumes_training_and_one_without_state_still_loads(tmp_path):
    path, wrapped = tmp_path / "model", start()[2]
    train(wrapped)
    wrapped.save(path)
    loaded = poptorch.load(path)
    train(loaded)
    assert_same_weights(loaded.model, trained_for(6), tolerance=0)
    archive = executables.read(path)
    del archive.document["export"]["optimizer_state"]
    executables.write(path, archive)
    assert_same_weights(poptorch.load(path).model, trained_for(3), tolerance=0)


@pytest.mark.parametrize(("kind", "warnings"), [(torch.optim.Adam, 1), (torch.optim.SGD, 0)])
def test_a_plain_optimizer_says_where_it_loses_state(kind, warnings, capsys):
    model, optimizer, wrapped = start(kind)
    train(wrapped)
    assert not capsys.readouterr().err
    assert optimizer.state_dict() == optimizer.state_dict() == copy.deepcopy(optimizer).state_dict()
    assert capsys.readouterr().err.count("poptorch.optim, which saves it") == warnings
    wrapped.destroy()
    train(wrapped)
    assert capsys.readouterr().err.count("poptorch.optim, which keeps it") == warnings
    model(*DATA)[1].backward()
    optimizer.step()
    train(wrapped)
    assert capsys.readouterr().err.count("steps on the CPU") == warnings


def test_parameters_that_the_model_does_not_register_are_named(capsys):
    model, optimizer, wrapped = start()
    model.extra = [nn.Linear(1, 1, bias=False)]
    optimizer.add_param_group({"params": model.extra[0].parameters()})
    model.layers[1][0] = nn.Linear(4, 4, bias=False)
    train(wrapped)
    said = capsys.readouterr().err
    assert said.count("not be trained: one of shape [4, 4], one of shape [4], extra[0].weight.") == 1
    assert "lacks the model's layers.1.0.weight." in said


def test_set_optimizer_names_parameters_that_it_cannot_add_or_drop(capsys):
    model, optimizer, wrapped = start()
    first, second = model.layers[0][0].bias, model.layers[1][0].bias
    first.requires_grad_(False)
    train(wrapped)
    wrapped.setOptimizer(optimizer)
    assert not capsys.readouterr().err
    first.requires_grad_(True)
    second.requires_grad_(False)
    for _ in range(2):
        wrapped.setOptimizer(optimizer)
    expected = "stay untrained: layers.0.0.bias; these are still trained: layers.1.0.bias."
    assert capsys.readouterr().err.count(expected) == 1
    before = first.clone()
    wrapped.destroy()
    train(wrapped)
    assert not torch.equal(first, before)
