import pytest
import torch
from models import linear_loss, on_ipu, options, scalar_model
from torch.nn import functional

import ipusim
import poptorch
from ipusim import custom_ops


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(custom_ops, "_registered", {})


def own(self, x):
    return poptorch.custom_op([x], "Own", "com.example", 1, [x], {"scales": (2.0, 3.0), "label": "a"})[0]


def test_one_with_no_equivalent_is_refused_by_name():
    ipusim.register_custom_op("Own", "com.example", 2)(lambda x, **attributes: x)
    with pytest.raises(poptorch.Error, match=r"Own \(domain com.example, version 1\) is not simulated"):
        on_ipu(own)(torch.ones(2))


def test_an_equivalent_sees_real_data_and_cannot_change_its_input():
    @ipusim.register_custom_op("Own", "com.example")
    def scale(x, scales, label):
        assert label == "a"
        return x.mul_(scales[0] if x.sum() > 0 else scales[1])

    model = on_ipu(lambda self, x: own(self, x) + x)
    assert [model(torch.tensor([value], dtype=torch.half)).item() for value in (1, -1)] == [3, -4]


def test_training_uses_the_equivalents_own_backward_pass():
    class RoundStraightThrough(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, gradient: gradient * 5)

    ipusim.register_custom_op("Own", "com.example")(lambda x, **attributes: RoundStraightThrough.apply(x))
    model = scalar_model(lambda w, x: linear_loss(own(None, w), x), weight=1.25)
    loss = poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=0.1))(
        torch.ones(1)
    )
    assert (loss.item(), model.w.item()) == (1, 0.75)


def test_a_file_gives_equivalents_to_an_unchanged_program_and_to_its_export(monkeypatch, tmp_path):
    ipusim.register_custom_op("Own", "com.example")(lambda x, **attributes: x)
    on_ipu(own).compileAndExport(str(tmp_path / "own.poptorch"), torch.ones(2))
    custom_ops._registered.clear()
    loaded = poptorch.load(str(tmp_path / "own.poptorch"))
    with pytest.raises(poptorch.Error, match="IPUSIM_CUSTOM_OPS"):
        loaded(torch.ones(2))

    monkeypatch.setenv("IPUSIM_CUSTOM_OPS", str(tmp_path / "ops.py"))
    with pytest.raises(poptorch.Error, match="which is no file"):
        loaded(torch.ones(2))
    (tmp_path / "ops.py").write_text(
        "import ipusim\n"
        "ipusim.register_custom_op('Own', 'com.example')(lambda x, scales, label: x * scales[1])"
    )
    assert loaded(torch.ones(2)).tolist() == [3, 3]


def test_results_must_match_example_outputs():
    ipusim.register_custom_op("Own", "com.example")(lambda x, **attributes: x.sum())
    with pytest.raises(poptorch.Error, match=r"returned \[\[\]\], but example_outputs .* \[\[2\]\]"):
        on_ipu(own)(torch.ones(2))


@pytest.mark.parametrize("attributes", [{"a": None}, {"a": [1, 2.0]}, {1: 1}, {"a": "é"}])
def test_attributes_are_of_poparts_types(attributes):
    with pytest.raises(ValueError, match="The attribute"):
        on_ipu(lambda self, x: poptorch.custom_op([x], "RemapCE", "ai.graphcore", 1, [x], attributes))(
            torch.ones(1)
        )


def test_the_equivalents_that_come_with_the_simulator(capsys):
    def forward(self, x, index):
        like = [index.to(x.dtype)]
        return [
            *poptorch.custom_op(
                [x, index], "FastGatherLastDim", "poptorch.custom_ops", 1, like, {"axis": -1}
            ),
            *poptorch.custom_op([x], "LeakyRelu", "custom.ops", 1, [x], {"alpha": 0.5}),
            *poptorch.custom_op([x], "RemapCE", "ai.graphcore", 1, [x], {"grain_size": 8}),
        ]

    results = on_ipu(forward)(torch.tensor([[-2.0, 4.0]]), torch.tensor([[1, 1, 0]]))
    assert [one.tolist() for one in results] == [[[4, 4, -2]], [[-1, 4]], [[-2, 4]]]
    assert "LeakyRelu (domain custom.ops, version 1) runs as the one of that name" in capsys.readouterr().err


def test_poparts_ctc():
    def forward(self, *inputs):
        like = [inputs[0].sum(), inputs[0]]
        return poptorch.custom_op(list(inputs), "Ctc", "ai.graphcore", 1, like, {"reduction": "Sum"})[0]

    scores = torch.randn(6, 2, 4).log_softmax(2)
    inputs = (scores, torch.tensor([[1, 2], [3, 3]]), torch.tensor([6, 5]), torch.tensor([2, 1]))
    torch.testing.assert_close(on_ipu(forward)(*inputs), functional.ctc_loss(*inputs, reduction="sum"))
