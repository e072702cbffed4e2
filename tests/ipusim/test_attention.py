import pytest
import torch
from models import Function, on_ipu, options
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attend

import ipusim
import poptorch

SEEN = torch.tensor([[True, False, True, True, False]]).expand(3, 5)


def beside(x, arguments):
    return {name: one.to(x.device) if torch.is_tensor(one) else one for name, one in arguments.items()}


@pytest.mark.parametrize(
    "extra", [{}, {"is_causal": True}, {"attn_mask": SEEN}, {"attn_mask": torch.arange(15.0).view(3, 5) / 9}]
)
def test_results_and_gradients_are_pytorchs(extra):
    def forward(self, key, value):
        output = attend(self.query, key, value, **beside(key, extra))
        return output, poptorch.identity_loss(output**2, "sum")

    model, data = Function(forward, query=nn.Parameter(torch.randn(2, 3, 4))), torch.randn(2, 2, 5, 4)
    expected, loss = model(*data)
    loss.backward()
    updated = model.query.detach() - model.query.grad
    output, _ = poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=1))(*data)
    torch.testing.assert_close([output, model.query], [expected, updated])


def test_half_stays_half():
    x = torch.randn(2, 3, 4).half()
    output = on_ipu(lambda self, x: attend(x, x, x, is_causal=True))(x)
    expected = attend(*[x.float()] * 3, is_causal=True).half()
    torch.testing.assert_close(output, expected, atol=1e-2, rtol=0)


def test_only_training_has_dropout():
    def forward(self, x):
        output = attend(x * self.w, x, x, dropout_p=0.5)
        return output, poptorch.identity_loss(output, "sum")

    model, x = Function(forward, w=nn.Parameter(torch.ones(1))), torch.randn(2, 8, 4)
    torch.testing.assert_close(poptorch.inferenceModel(model, options())(x)[0], attend(x, x, x))
    training = poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=0))
    assert not torch.equal(training(x)[0], training(x)[0])


def test_the_scores_count_as_memory():
    wrapped = on_ipu(lambda self, x: attend(x, x, x))
    wrapped.compile(torch.zeros(2, 512, 1))
    assert ipusim.memory_estimate(wrapped).peak >= 2 * 512 * 512 * 4


@pytest.mark.parametrize("extra", [{"attn_mask": SEEN, "is_causal": True}, {"attn_mask": SEEN.int()}])
def test_masks_that_pytorch_refuses_are_refused(extra):
    with pytest.raises(RuntimeError, match="attn_mask"):
        on_ipu(lambda self, x: attend(x[:3], x, x, **beside(x, extra)))(torch.ones(5, 4))
