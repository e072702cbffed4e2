"""When weights move between the host and the device, and what wrapping does to the user's model."""

import copy
import gc
import io
import pickle
import resource
import signal

import pytest
import torch
from models import Function, Regression, batch, linear_loss, options, scalar_model
from torch import nn

import poptorch
from poptorch._runtime import page_file

ONE = torch.ones(1)
LARGE = page_file.LEAST_IN_ALL // 4


def counting_down(size=1):
    """Each update takes 1 from w. A call returns the sum of w as it was before."""
    model = scalar_model(linear_loss, weight=3.0, size=size)
    model.frozen = nn.BatchNorm1d(1)
    optimizer = poptorch.optim.SGD([model.w], lr=1)
    return model, poptorch.trainingModel(model, options(), optimizer), optimizer


@pytest.mark.parametrize("size", [1, LARGE])
def test_sending_weights_that_were_never_read_undoes_the_training(size, capsys):
    model, wrapped, optimizer = counting_down(size)
    wrapped(ONE)
    assert model.w[-1] == 2
    wrapped(ONE)
    wrapped.setOptimizer(optimizer)
    model.eval()
    wrapped(ONE)
    wrapped.copyWeightsToDevice()
    assert "has undone the training" in capsys.readouterr().err
    assert (wrapped(ONE), model.w[-1]) == (2 * size, 1)


def test_a_copy_to_the_host_is_needed_once_after_training():
    model, wrapped, _ = counting_down()
    earlier = model.state_dict()
    assert not wrapped.copyWeightsToHostIfNeeded()
    wrapped(ONE)
    assert [wrapped.copyWeightsToHostIfNeeded(), wrapped.copyWeightsToHostIfNeeded()] == [True, False]
    assert earlier["w"] == 2


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))


READS = {
    "attribute": lambda model, held: torch.tensor(model.w),
    "state_dict": lambda model, held: model.state_dict()["w"],
    "parameters": lambda model, held: torch.tensor(next(model.parameters())),
    "forward": lambda model, held: model(ONE),
    "a copy of the model": lambda model, held: copy.deepcopy(model).w,
    "another layer": lambda model, held: model.frozen.running_mean.numel() + 1,
    "held, in a list": lambda model, held: torch.cat(tensors=[held]),
    "held, its data": lambda model, held: held.data,
    "held, copied": lambda model, held: copy.deepcopy(held),
    "held, saved": lambda model, held: saved(held),
}


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("name", READS)
def test_any_read_refreshes_the_hosts_weights(name):
    model, wrapped, _ = counting_down()
    held = model.w
    wrapped(ONE)
    assert READS[name](model, held) == 2
    assert type(held) is nn.Parameter
    wrapped.copyWeightsToDevice()
    assert wrapped(ONE) == 2


@pytest.mark.parametrize("end", ["detachFromDevice", "destroy", "copyWeightsToHost", "del"])
@pytest.mark.parametrize("size", [1, LARGE])
def test_a_state_dict_from_before_training_stays_tied_to_the_weights(end, size):
    model, wrapped, _ = counting_down(size)
    earlier = model.state_dict()
    wrapped(ONE)
    assert earlier["w"][-1] == 3
    if end == "del":
        del wrapped
    else:
        getattr(wrapped, end)()
    assert earlier["w"][-1] == 2


def test_a_layer_that_is_replaced_after_training_keeps_its_own_weights():
    model = Regression((0, 0))
    wrapped = poptorch.trainingModel(model, options())
    wrapped(*batch(2))
    model.layers[1] = head = nn.Linear(4, 1)
    before = head.weight.clone()
    wrapped.destroy()
    assert torch.equal(head.weight, before)


def test_two_training_models_can_share_a_weight():
    (model, first, _), other = counting_down(), scalar_model(linear_loss)
    other.w = model.w
    second = poptorch.trainingModel(other, options(), poptorch.optim.SGD(other.parameters(), lr=10))
    assert [first(ONE), second(ONE), model.w.item(), first(ONE), other.w] == [3, 2, -8, 2, 1]


def is_in_a_file(tensor):
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if start <= tensor.data_ptr() < end:
                return "(deleted)" in line
    raise AssertionError("The tensor is nowhere.")


def test_large_weights_wait_in_a_file_and_are_ordinary_tensors_there():
    model, wrapped, _ = counting_down(LARGE)
    wrapped(ONE)
    assert is_in_a_file(model.w)
    model.w.data.fill_(1)
    wrapped.copyWeightsToDevice()
    assert wrapped(ONE) == LARGE
    assert saved(model.state_dict())["w"].eq(0).all()
    assert model.share_memory().w.eq(0).all()


def test_weights_stay_in_memory_when_no_file_can_be_written():
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (LARGE, before[1]))
    try:
        model, wrapped, _ = counting_down(LARGE)
        wrapped(ONE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)
    assert not is_in_a_file(model.w)
    assert model.w.eq(2).all()


def test_only_a_model_that_was_wrapped_for_training_has_destroy():
    model = Regression()
    assert not hasattr(model, "destroy")
    wrapped = poptorch.trainingModel(model, options())
    wrapped(*batch(1))
    assert not hasattr(pickle.loads(pickle.dumps(model)), "destroy")
    model.destroy()
    assert not wrapped.isCompiled()
    poptorch.trainingModel(model, options())(*batch(1))
    gc.collect()
    model.destroy()


def test_a_wrapper_keeps_the_mode_and_numbers_that_the_model_had_when_wrapped():
    model = Function(lambda self, x: x * self.scale + self.training)
    model.scale = 10
    first = poptorch.inferenceModel(model, options())
    model.eval().scale = 20
    second, third = poptorch.inferenceModel(model, options()), poptorch.inferenceModel(model, options())
    assert [first(ONE), second(ONE), model(ONE), third.train()(ONE)] == [11, 20, 20, 21]


def test_layers_are_shared_so_a_later_change_of_their_mode_is_pointed_out(capsys):
    model = nn.Sequential(nn.BatchNorm1d(1)).eval()
    wrapped = poptorch.inferenceModel(model, options())
    model.train()
    assert wrapped(torch.ones(2, 1)).abs().max() < 1e-3
    assert "wrapped in eval mode" in capsys.readouterr().err


def test_a_training_model_may_have_nothing_to_train(capsys):
    model = scalar_model(lambda w, x: poptorch.identity_loss(x * 2, "sum"))
    assert (poptorch.trainingModel(model, options())(ONE), model.w) == (2, 1)
    assert "nothing to train" in capsys.readouterr().err
