import io
from collections import namedtuple

import pytest
import torch
from models import Regression, batch, on_ipu, options

import poptorch
from poptorch import OutputMode


def identity(self, x):
    return x


@pytest.mark.parametrize(
    ("mode", "period", "expected"),
    [
        (OutputMode.Default, None, [0, 1, 2, 3, 4, 5, 6, 7]),
        (OutputMode.Final, None, [6, 7]),
        (OutputMode.Sum, None, [12, 16]),
        (OutputMode.EveryN, 2, [2, 3, 6, 7]),
    ],
)
def test_output_modes(mode, period, expected):
    inputs = torch.arange(8.0)
    assert on_ipu(identity, options(4, replicas=2).outputMode(mode, period))(inputs).tolist() == expected
    assert inputs.tolist() == list(range(8))


def test_a_period_must_divide_the_iterations():
    with pytest.raises(poptorch.Error, match="divides deviceIterations"):
        on_ipu(identity, options(4).outputMode(OutputMode.EveryN, 3))(torch.ones(4))


@pytest.mark.parametrize(("replicas", "loss_shape"), [(1, ()), (2, (2,))])
def test_training_returns_the_last_micro_batch_of_each_replica(replicas, loss_shape):
    output, loss = poptorch.trainingModel(Regression(), options(2, 3, replicas))(*batch(5 * 6 * replicas))
    assert (output.shape, loss.shape) == ((5 * replicas, 4), loss_shape)


def test_inputs_may_have_different_micro_batches():
    result = on_ipu(lambda self, x, y: x.sum() + y, options(2))(torch.arange(6.0), torch.tensor([10.0, 20.0]))
    assert result.tolist() == [13, 32]


def test_a_batch_error_spells_out_the_rule():
    wrapped = poptorch.trainingModel(Regression(), options(5, 3, 2))
    wrapped(*batch(120))
    rule = "micro-batch 4 × gradient accumulation 3 × replicas 2 × device iterations 5 = 120"
    with pytest.raises(AssertionError, match=f"Invalid batch dimension: x has 7 .*{rule}.*drop_last"):
        wrapped(*batch(7))
    with pytest.raises(poptorch.Error, match=f"Shape mismatch for x.*{rule}.*drop_last"):
        wrapped(*batch(60))


def test_a_scalar_counts_as_one_sample():
    assert on_ipu(identity)(torch.tensor(3.0)).shape == ()
    with pytest.raises(AssertionError, match="Invalid batch dimension"):
        on_ipu(identity, options(2))(torch.tensor(3.0))


def test_structure_is_kept_and_types_are_narrowed():
    Pair = namedtuple("Pair", "index value")
    result = on_ipu(lambda self, x, i: {"a": [x, None], "b": Pair(i, x.double())}, options(2))(
        torch.ones(2, dtype=torch.float64), torch.tensor([1, 2**32 + 5])
    )
    assert result["a"][1] is None
    assert result["a"][0].dtype == result["b"].value.dtype == torch.float32
    assert (result["b"].index.dtype, result["b"].index.tolist()) == (torch.int32, [1, 5])


def test_int32_labels_work_as_on_the_ipu():
    logits, labels = torch.randn(3, 4), torch.tensor([0, 3, 1])
    loss = on_ipu(lambda self, x, y: torch.nn.functional.cross_entropy(x, y))(logits, labels.int())
    assert loss == torch.nn.functional.cross_entropy(logits, labels)


def test_outputs_refuse_backward_and_save_as_plain_tensors():
    _, loss = poptorch.trainingModel(Regression(), options())(*batch(2))
    with pytest.raises(RuntimeError, match="remove backward"):
        loss.backward()
    saved = io.BytesIO()
    torch.save(loss, saved)
    assert b"poptorch" not in saved.getvalue()


def test_synthetic_data_replaces_the_inputs():
    result = on_ipu(identity, options().enableSyntheticData(True))(torch.zeros(4000))
    assert result.std() == pytest.approx(1, abs=0.1)


def test_a_sum_of_bools_counts_them():
    wrapped = on_ipu(lambda self, x: x > 0, options(4).outputMode(OutputMode.Sum))
    assert wrapped(torch.tensor([1.0, -1, 1, 1])).tolist() == [3]
