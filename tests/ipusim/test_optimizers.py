import copy
import io
import math

import pytest
import torch
from models import Regression, assert_same_weights, batch, linear_loss, options, scalar_model

import poptorch
from poptorch import optim

ONE = torch.ones(1)


def first_step(make_optimizer, gradient=(3.0, 4.0)):
    """How far one update moves two weights that start at 1."""
    model = scalar_model(linear_loss, size=2)
    poptorch.trainingModel(model, options(), make_optimizer(model.parameters()))(torch.tensor(gradient))
    return (1 - model.w).tolist()


@pytest.mark.parametrize(
    ("make_optimizer", "expected"),
    [
        (lambda p: None, [0.03, 0.04]),
        (lambda p: optim.SGD(p, lr=1, loss_scaling=512), [3, 4]),
        (lambda p: optim.SGD(p, lr=1, max_grad_norm=1), [0.6, 0.8]),
        (lambda p: optim.AdamW(p, lr=1, weight_decay=0), [1, 1]),
        (lambda p: optim.AdamW(p, lr=1, weight_decay=0, bias_correction=False), [1, 1]),
        (
            lambda p: optim.LAMB(p, lr=1, eps=0, weight_decay=0, max_weight_norm=0, bias_correction=False),
            [0.1 / math.sqrt(0.001)] * 2,
        ),
        (lambda p: optim.LAMB(p, lr=0.1), [0.1, 0.1]),
        (lambda p: optim.LAMB(p, lr=0.1, max_weight_norm=0), [0.101, 0.101]),
        (lambda p: optim.LAMB(p, lr=0.1, max_weight_norm=1), [0.1 / math.sqrt(2)] * 2),
        (
            lambda p: optim.RMSprop(p, lr=1, alpha=0.5, use_tf_variant=True),
            [3 / math.sqrt(5), 4 / math.sqrt(8.5)],
        ),
    ],
)
def test_first_steps_worked_out_by_hand(make_optimizer, expected):
    assert first_step(make_optimizer) == pytest.approx(expected, rel=1e-4)


def test_lamb_steps_on_the_cpu_as_on_the_device():
    model = Regression()
    plain = copy.deepcopy(model)
    wrapped, optimizer = (
        poptorch.trainingModel(model, options(), optim.LAMB(model.parameters())),
        optim.LAMB(plain.parameters()),
    )
    for data in (batch(2), batch(2)):
        wrapped(*data)
        plain(*data)[1].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert_same_weights(model, plain)


def test_large_weights_are_updated_in_pieces_to_the_same_result():
    model, x = scalar_model(linear_loss, size=300_001), torch.randn(300_001)
    poptorch.trainingModel(model, options(), optim.SGD(model.parameters(), lr=1, momentum=0.5))(x)
    assert torch.equal(model.w, 1 - x)


@pytest.mark.parametrize(
    "make_optimizer",
    [
        torch.optim.Adagrad,
        lambda p: torch.optim.Adam(p, amsgrad=True),
        lambda p: optim.AdamW(p, amsgrad=True),
    ],
)
def test_other_optimizers_are_refused(make_optimizer):
    with pytest.raises(poptorch.Error, match=r"Unsupported optimizer|amsgrad"):
        first_step(make_optimizer)


def test_a_subclasss_step_is_never_run():
    class Broken(torch.optim.SGD):
        def step(self):
            raise AssertionError

    assert first_step(lambda p: Broken(p, lr=1)) == [3, 4]


@pytest.mark.filterwarnings("error")
def test_a_new_rate_does_nothing_until_it_is_sent(capsys):
    model = scalar_model(linear_loss, weight=0.0)
    optimizer = optim.SGD(model.parameters(), lr=1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=10)
    wrapped = poptorch.trainingModel(model, options(), optimizer)
    wrapped(ONE)
    schedule.step()
    wrapped(ONE)
    wrapped(ONE)
    assert model.w == -3
    assert capsys.readouterr().err.count("until setOptimizer") == 1
    wrapped.setOptimizer(optimizer)
    wrapped(ONE)
    assert model.w == -13


@pytest.mark.parametrize(
    ("family", "given", "mark", "allowed"),
    [
        (optim, {}, None, False),
        (optim, {"momentum": 0.0}, None, True),
        (optim, {}, "markAsVariable", True),
        (optim, {"momentum": 0.1}, "markAsConstant", False),
        (torch.optim, {}, None, False),
        (torch.optim, {"momentum": 0.1}, None, True),
    ],
)
def test_attributes_not_given_are_constants(family, given, mark, allowed):
    model = scalar_model(linear_loss, weight=0.0)
    optimizer = family.SGD(model.parameters(), lr=1, **given)
    if mark:
        getattr(optimizer.variable_attrs, mark)("momentum")
    if isinstance(optimizer, optim.Optimizer):
        assert isinstance(optimizer.variable_attrs, optim.VariableAttributes)
        assert optimizer.variable_attrs.isConstant("momentum") != allowed
    wrapped = poptorch.trainingModel(model, options(), optimizer)
    wrapped.compile(ONE)
    optimizer.param_groups[0]["momentum"] = 0.5
    if allowed:
        wrapped.setOptimizer(optimizer)
        wrapped(ONE)
        wrapped(ONE)
        assert model.w == -2.5
    else:
        with pytest.raises(poptorch.Error, match="momentum is marked as constant"):
            wrapped.setOptimizer(optimizer)


def test_groups_have_their_own_settings_and_other_weights_stay():
    model = Regression((0, 0, 0))
    model.layers[0][0].bias.requires_grad_(False)
    before = copy.deepcopy(model).state_dict()
    groups = [{"params": model.layers[0].parameters()}, {"params": model.layers[1].parameters(), "lr": 0}]
    poptorch.trainingModel(model, options(), optim.SGD(groups, lr=1))(*batch(2))
    assert [name for name, one in model.state_dict().items() if not torch.equal(one, before[name])] == [
        "layers.0.0.weight"
    ]


def test_training_resumes_exactly_from_a_checkpoint():
    def start(model):
        optimizer = optim.AdamW(model.parameters(), lr=0.1)
        return optimizer, poptorch.trainingModel(model, options(), optimizer)

    model, data = Regression(), batch(4)
    optimizer, wrapped = start(model)
    wrapped(*data)
    wrapped.detachFromDevice()
    file = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict()], file)
    wrapped(*data)

    weights, state = torch.load(io.BytesIO(file.getvalue()))
    resumed = Regression()
    resumed.load_state_dict(weights)
    optimizer, wrapped = start(resumed)
    optimizer.load_state_dict(state)
    wrapped(*data)
    assert_same_weights(resumed, model, tolerance=0)


def test_a_plain_optimizers_state_is_refused():
    weights = list(Regression().parameters())
    with pytest.raises(RuntimeError, match="ipu_state"):
        optim.Adam(weights).load_state_dict(torch.optim.Adam(weights).state_dict())


def test_a_subclass_and_a_groups_own_loss_scaling_are_pointed_out(capsys):
    class Mine(optim.SGD):
        pass

    assert first_step(lambda p: Mine([{"params": p, "loss_scaling": 8}], lr=1)) == [3, 4]
    said = capsys.readouterr().err
    assert "Mine is a subclass" in said
    assert "own loss_scaling has no effect" in said
    model = scalar_model(linear_loss)
    optimizer = optim.SGD([{"params": model.parameters(), "loss_scaling": 8}], lr=1)
    poptorch.trainingModel(model, options().relaxOptimizerAttributesChecks(), optimizer)(ONE)
    assert not capsys.readouterr().err


def test_the_state_is_there_from_compilation_and_the_rate_is_always_variable():
    model = scalar_model(linear_loss)
    optimizer = optim.Adam(model.parameters())
    wrapped = poptorch.trainingModel(model, options(), optimizer)
    wrapped.compile(ONE)
    assert optimizer.state_dict()["ipu_state"] == {"w": {"step": 0, "first_moment": 0, "second_moment": 0}}
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.param_groups[0]["lr"] = 0.5
    wrapped.setOptimizer(optimizer)
    wrapped(ONE)
    assert model.w.item() == pytest.approx(0.5)
