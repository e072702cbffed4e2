import copy

import pytest
import torch
from models import Function, Regression, batch, on_ipu, options
from torch import nn

import poptorch


def test_forward_runs_once_and_its_branches_are_fixed():
    runs = []

    def forward(self, x):
        runs.append(poptorch.isRunningOnIpu())
        return x + 1 if self.training else x - 1

    wrapped = on_ipu(forward, options(2))
    wrapped(torch.zeros(2))
    wrapped.eval()
    assert wrapped(torch.zeros(2)).tolist() == [1, 1]
    assert runs == [True]
    assert not poptorch.isRunningOnIpu()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x * x[0].item(),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: torch.where(x > 0)[0],
        lambda x: x.unique(),
        lambda x: torch.tensor(x.tolist()),
        lambda x: torch.from_numpy(x.numpy()),
        lambda x: x * float(torch.rand(())),
        lambda x: x[: x.argmax()],
    ],
)
def test_python_cannot_see_the_data(function):
    with pytest.raises(poptorch.Error, match="needs a tensor's data"):
        on_ipu(lambda self, x: function(x))(torch.ones(3))
    assert not poptorch.isRunningOnIpu()
    assert torch.ones(1, requires_grad=True).exp().grad_fn is not None


def test_python_can_see_constants_until_an_input_is_written_into_them():
    def forward(self, x, write):
        steps = torch.arange(4) * 2
        if write:
            steps[0] = x[0]
        return x * steps.max().item() + len(steps[steps > 2])

    assert on_ipu(forward)(torch.ones(1), False).item() == 8
    with pytest.raises(poptorch.Error, match="needs a tensor's data"):
        on_ipu(forward)(torch.ones(1), True)


def test_constants_start_afresh_on_every_call():
    wrapped = on_ipu(lambda self, x: torch.tensor([1.0]).add_(x * 2))
    x = torch.ones(1)
    assert [wrapped(x).item(), wrapped(x).item(), x.item()] == [3, 3, 1]


def test_a_tensor_kept_from_the_trace_explains_itself():
    kept = []
    on_ipu(lambda self, x: kept.append(x * 2) or x)(torch.ones(1))
    assert "on the IPU" in f"{kept[0]}"
    with pytest.raises(poptorch.Error, match="has no data on the host"):
        kept[0] + 1


def test_a_mistake_in_shapes_is_found_while_compiling():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        poptorch.inferenceModel(nn.Linear(3, 2), options()).compile(torch.ones(2, 5))


class Flexible(nn.Module):
    def forward(self, x, extra=(), named=None, scale=2):
        return x * scale + sum(extra) + (named["a"] - named["b"] if named else 0)


ONE = torch.ones(1)
COMPILED = {"x": ONE, "extra": (ONE, ONE), "named": {"a": ONE, "b": ONE}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.ones(1, 2)}, "Shape mismatch for x"),
        ({"x": ONE.half()}, "Data type mismatch for x"),
        ({"x": 1.0}, "Type mismatch for x"),
        ({"extra": [ONE, ONE]}, "Type mismatch for extra"),
        ({"extra": (ONE,)}, "Length mismatch for extra"),
        ({"named": {"a": ONE, "c": ONE}}, "Keys mismatch for named"),
        ({"scale": 3}, "Value mismatch for scale"),
    ],
)
def test_there_is_no_recompilation(change, message):
    wrapped = poptorch.inferenceModel(Flexible(), options())
    wrapped(**COMPILED)
    with pytest.raises(poptorch.Error, match=f"'poptorch_py_error': {message}.*destroy"):
        wrapped(**{**COMPILED, **change})


def test_arguments_are_normalised_against_the_signature():
    wrapped = poptorch.inferenceModel(Flexible(), options())
    wrapped(**COMPILED)
    assert wrapped(ONE * 3, (ONE, ONE), scale=2, named={"b": ONE, "a": ONE * 10}).item() == 17


def test_a_custom_argument_type():
    class Box:
        def __init__(self, tensor):
            self.tensor = tensor

    class Parser(poptorch.ICustomArgParser):
        def yieldTensors(self, struct):
            yield struct.tensor

        def reconstruct(self, structure, tensor_iterator):
            return Box(next(tensor_iterator))

    poptorch.registerCustomArgParser(Box, Parser())
    wrapped = on_ipu(lambda self, box: box.tensor * 2)
    assert [wrapped(Box(ONE * n)).item() for n in (1, 4)] == [2, 8]
    returning = on_ipu(lambda self, x: {"boxed": Box(x * 2)}, options(2))
    assert [returning(torch.ones(2) * n)["boxed"].tensor.tolist() for n in (1, 4)] == [[2, 2], [8, 8]]


def test_reassigning_a_buffer_is_refused_and_leaves_it_whole():
    def forward(self, x):
        self.total = self.total + x
        return x

    wrapped = on_ipu(forward, total=torch.zeros(1))
    with pytest.raises(poptorch.Error, match="reassigns total"):
        wrapped(ONE)
    assert wrapped.total.item() == 0


def test_changing_a_plain_attribute_in_place_is_refused():
    outside = torch.zeros(1)
    with pytest.raises(poptorch.Error, match="register_buffer"):
        on_ipu(lambda self, x: outside.add_(x))(ONE)


def test_inference_drops_dropout_and_training_draws_it_afresh():
    assert poptorch.inferenceModel(nn.Dropout(0.5).train(), options())(torch.ones(99)).eq(1).all()

    def forward(self, x):
        return nn.functional.dropout(x, 0.5), self.net(torch.ones(1, 4), torch.ones(1, 4))[1]

    def masks(seed):
        wrapped = poptorch.trainingModel(Function(forward, net=Regression()), options().randomSeed(seed))
        host = torch.get_rng_state()
        drawn = [wrapped(torch.ones(64))[0].tolist() for _ in range(2)]
        assert torch.equal(host, torch.get_rng_state())
        return drawn

    assert masks(1)[0] != masks(1)[1]
    assert masks(1) == masks(1) != masks(2)


def test_the_random_state_can_be_restored():
    wrapped = on_ipu(lambda self, x: x + torch.randn(1))
    wrapped.compile(ONE)
    state = wrapped.rng_state
    drawn = wrapped(ONE)
    assert wrapped(ONE) != drawn
    wrapped.rng_state = state
    assert wrapped(ONE) == drawn


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_training_works_whatever_the_callers_gradient_mode(context):
    wrapped = poptorch.trainingModel(Regression(), options())
    with context():
        data = batch(2)
        losses = [wrapped(*data)[1] for _ in range(2)]
    assert losses[1] < losses[0]


def test_bfloat16_is_refused():
    with pytest.raises(poptorch.Error, match=r"no torch.bfloat16"):
        on_ipu(lambda self, x: x.bfloat16())(ONE)


def test_activations_that_forward_stores_do_not_stay_on_the_model():
    def forward(self, x):
        self.new = self.unset = self.by_name["last"] = x * 2
        self.pair = (x, x)
        self.history.append({"x": x})
        self.calls += 1
        return x

    model = Function(forward)
    vars(model).update(unset=None, by_name={"last": 0}, history=[1], calls=0)
    poptorch.inferenceModel(model, options())(ONE)
    model = copy.deepcopy(model)
    assert (model.unset, model.by_name, model.history, model.calls) == (None, {"last": 0}, [1], 1)
    assert not {"new", "pair"} & set(vars(model))


def test_constants_that_forward_caches_serve_the_host_and_other_wrappers():
    def forward(self, x):
        if not self.filled:
            self.filled, self.steps = True, torch.arange(3.0)
            self.register_buffer("doubled", self.steps * 2)
            self.tables.append(self.steps + 1)
        return x * (self.steps + self.doubled + self.tables[0])

    model = Function(forward)
    vars(model).update(filled=False, tables=[])
    runs = [poptorch.inferenceModel(model, options()), poptorch.inferenceModel(model, options()), model]
    assert [run(ONE).tolist() for run in runs] == [[1, 5, 9]] * 3
