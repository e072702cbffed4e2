import itertools
import math

import pytest
import torch
from models import on_ipu, options, scalar_model

import poptorch

ONE = torch.ones(1)


def test_for_loop_traces_its_body_once_and_carries_gradients():
    traces = []

    def loss(w, x):
        def body(value):
            traces.append(1)
            return value * w

        return poptorch.identity_loss(poptorch.for_loop(3, body, [x])[0], "sum")

    model = scalar_model(loss, weight=2.0)
    assert poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=1))(ONE) == 8
    assert (model.w.item(), len(traces)) == (2 - 12, 1)


def test_for_loop_needs_results_like_its_inputs():
    with pytest.raises(poptorch.Error, match="like its inputs"):
        on_ipu(lambda self, x: poptorch.for_loop(2, lambda v: v.repeat(2), [x]))(ONE)


def choose(x):
    return poptorch.cond(x.sum() > 0, lambda v: v * 10, [x], lambda v: v - x * x, [x])[0]


def test_cond_chooses_on_every_call_in_inference_only():
    assert on_ipu(lambda self, x: choose(x), options(2))(torch.tensor([2.0, -2.0])).tolist() == [20, -6]
    assert choose(ONE) == 10
    with pytest.raises(poptorch.Error, match="only in inference"):
        poptorch.trainingModel(scalar_model(lambda w, x: choose(w)), options())(ONE)


def test_dynamic_slice_and_update_take_their_start_at_run_time():
    def forward(self, x, start):
        return poptorch.dynamic_slice(x, 0, start, 3, 2), poptorch.dynamic_update(x, -x[1:2], 0, start, 1)

    wrapped = on_ipu(forward)
    wrapped(torch.arange(4.0), torch.tensor([0]))
    sliced, updated = wrapped(torch.arange(4.0), torch.tensor([1]))
    assert (sliced.tolist(), updated.tolist()) == ([1, 3], [0, -1, 2, 3])


def test_serialized_matmul_checks_its_factor():
    def product(factor):
        mode = poptorch.MatMulSerializationMode.OutputChannels
        return on_ipu(lambda self, x: poptorch.serializedMatMul(x, x.T, mode, factor))(torch.ones(4, 3))

    assert product(2).eq(3).all()
    with pytest.raises(poptorch.Error, match="must divide"):
        product(3)


def test_a_cpu_function_runs_on_every_call():
    host = poptorch.CPU(lambda x: torch.tensor([float(len(str(int(x))))]), "digits")
    wrapped = on_ipu(lambda self, x: host(x * 10) + 0.5)
    assert [wrapped(ONE * n).item() for n in (1, 100)] == [2.5, 4.5]


@pytest.mark.parametrize("cached", [False, True])
def test_each_model_keeps_its_own_cpu_function(cached, tmp_path):
    def scaling_by(factor):
        opts = options().enableExecutableCaching(tmp_path if cached else None)
        return on_ipu(lambda self, x: poptorch.CPU(lambda x: x * factor, "scale")(x), opts)

    double, triple = scaling_by(2), scaling_by(3)
    assert [double(ONE), triple(ONE), double(ONE)] == [2, 3, 2]


def test_one_id_cannot_name_two_cpu_functions_in_a_model():
    first, same, other = (poptorch.CPU(function, "id") for function in (torch.neg, torch.neg, torch.exp))
    assert on_ipu(lambda self, x: same(first(x)))(ONE) == 1
    with pytest.raises(poptorch.Error, match="Give each its own"):
        on_ipu(lambda self, x: other(first(x)))(ONE)


def test_a_loaded_executable_finds_its_cpu_function_by_id(tmp_path):
    on_ipu(lambda self, x: poptorch.CPU(torch.neg, "late")(x)).compileAndExport(tmp_path / "model", ONE)
    loaded = poptorch.load(tmp_path / "model")
    with pytest.raises(poptorch.Error, match="Create that object"):
        loaded(ONE)
    host = poptorch.CPU(torch.neg, "late")
    assert loaded(ONE) == host(ONE)


def test_a_tensor_is_printed_on_every_call(capsys):
    on_ipu(lambda self, x: poptorch.ipu_print_tensor(x, "seen"), options(2))(torch.tensor([1.0, 2.0]))
    assert capsys.readouterr().out == "seen: tensor([1.])\nseen: tensor([2.])\n"


def test_beam_search_agrees_with_trying_every_path():
    log_probs = torch.randn(4, 1, 3).log_softmax(2)
    totals = {}
    for path in itertools.product(range(3), repeat=4):
        labels = tuple(label for label, _ in itertools.groupby(path) if label)
        totals[labels] = totals.get(labels, 0) + log_probs[range(4), 0, path].sum().exp().item()
    best = max(totals, key=totals.get)
    scores, lengths, labels = on_ipu(lambda self, p, n: poptorch.ctc_beam_search_decoder(p, n))(
        log_probs, torch.tensor([4])
    )
    assert tuple(labels[0, 0, : lengths[0, 0]].tolist()) == best
    assert scores.item() == pytest.approx(math.log(totals[best]), abs=1e-5)


def test_a_slice_that_starts_at_a_tensor_wraps_round():
    wrapped = on_ipu(lambda self, x, start: (x[start : start + 2], poptorch.dynamic_slice(x, 0, start, 2, 1)))
    assert [one.tolist() for one in wrapped(torch.arange(4), torch.tensor(3))] == [[3, 0]] * 2


def test_a_dynamic_update_along_an_inner_dimension():
    x, rows, start = torch.zeros(2, 4, 3), torch.rand(2, 2, 3), torch.tensor([2])
    result = on_ipu(lambda self, x, rows, start: poptorch.dynamic_update(x, rows, 1, start, 2))(
        x, rows, start
    )
    assert torch.equal(result, torch.cat([x[:, :2], rows], 1))


def test_a_print_takes_a_format_and_shows_the_gradient(capsys):
    style = {
        "digits": 1,
        "float_format": "scientific",
        "separator": ";",
        "summarise_threshold": 3,
        "edge_items": 1,
    }

    def loss(w, x):
        shown = poptorch.ipu_print_tensor(w, "w", open_bracket="<", close_bracket=">", **style)
        return poptorch.identity_loss(poptorch.ipu_print_tensor(shown[0] * 20, print_gradient=False), "sum")

    poptorch.trainingModel(scalar_model(loss, size=5), options())(ONE)
    assert capsys.readouterr().out.splitlines() == [
        "w: tensor(<1.0e+00;...;1.0e+00>)",
        "tensor(20.)",
        "w_gradient: tensor(<2.0e+01;...;0.0e+00>)",
    ]


POINTS = torch.tensor([[0.0], [1], [9], [5], [20], [21], [30]])


@pytest.mark.parametrize(
    "run", [lambda function: function, lambda function: on_ipu(lambda _, x: function(x))]
)
def test_points_are_sampled_and_matched_within_their_clouds(run):
    assert run(lambda x: poptorch.fps(x, [0, 4, 7], ratio=0.6))(POINTS).tolist() == [0, 2, 3, 4, 6]
    assert run(lambda x: poptorch.nearest(x[:3], x[3:5]))(POINTS).tolist() == [0, 0, 0]
    assert run(lambda x: poptorch.nearest(x[:3], x[3:5], [0, 0, 1], [0, 1]))(POINTS).tolist() == [0, 0, 1]


def test_sampling_can_start_at_a_random_point():
    wrapped = on_ipu(lambda self, x: poptorch.fps(x, [0, 7], 0.1, random_start=True))
    assert len({wrapped(POINTS).item() for _ in range(20)}) > 1


@pytest.mark.parametrize("module_scopes", [True, False])
def test_name_scopes_come_before_the_names_of_tensors(module_scopes):
    def forward(self, x):
        with poptorch.NameScope("outer"):
            torch.ops.poptorch.push_name_scope("inner")
            x = self.layer(x)
            torch.ops.poptorch.pop_name_scope()
            x = x.exp()
        return x.sin()

    opts = options() if module_scopes else options().disableModuleNamescope()
    wrapped = on_ipu(forward, opts, layer=torch.nn.ReLU())
    assert wrapped(ONE) == wrapped.model(ONE)
    first = "outer/inner/layer/relu:0" if module_scopes else "outer/inner/relu:0"
    assert wrapped.getTensorNames() == [first, "outer/exp:0", "sin:0"]


def test_hooks_run_round_each_compilation_until_they_are_removed():
    events = []
    with (
        poptorch.registerPreCompileHook(lambda: events.append("before")),
        poptorch.registerPostCompileHook(lambda: events.append("after")),
    ):
        wrapped = on_ipu(lambda self, x: events.append("forward") or x)
        wrapped(ONE)
        wrapped(ONE)
    on_ipu(lambda self, x: x)(ONE)
    assert events == ["before", "forward", "after"]
    with pytest.raises(RuntimeError, match="must be callable"):
        poptorch.registerPreCompileHook(3)


def test_a_profiling_channel_leaves_what_it_traces_working():
    channel, numbers = poptorch.profiling.Channel("mine"), []
    with channel.tracepoint("filling"):
        channel.instrument(numbers, "append").append(1)
    assert numbers == [1]
    with pytest.raises(AttributeError, match="apend"):
        channel.instrument(numbers, "apend")
