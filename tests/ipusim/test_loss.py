import pytest
import torch
from models import options, scalar_model
from torch.nn import functional as F

import poptorch


def gradient_of(loss):
    model = scalar_model(loss, size=2)
    result = poptorch.trainingModel(model, options(), poptorch.optim.SGD(model.parameters(), lr=1))(
        torch.zeros(2)
    )
    return result, (1 - model.w).tolist()


def test_the_loss_is_found_wherever_it_is_returned():
    assert gradient_of(lambda w, x: (F.mse_loss(w, x), w * 7))[1] == [1, 1]
    assert gradient_of(lambda w, x: {"y": w * 7, "z": F.mse_loss(w, x)})[1] == [1, 1]


@pytest.mark.parametrize("scale", [lambda loss: loss * 10, lambda loss: loss.mul_(10)])
def test_scaling_a_loss_afterwards_changes_its_value_and_not_its_gradient(scale):
    assert gradient_of(lambda w, x: scale(F.mse_loss(w, x))) == (10, [1, 1])


@pytest.mark.parametrize(("reduction", "expected"), [("sum", 3), ("mean", 1.5), ("none", 3)])
def test_identity_loss(reduction, expected):
    assert gradient_of(lambda w, x: poptorch.identity_loss(w * 3, reduction))[1] == [expected] * 2


def test_a_loss_that_feeds_another_is_dropped():
    def loss(w, x):
        total = torch.zeros(())
        total += F.mse_loss(w, x)
        total += F.l1_loss(w, x)
        return poptorch.identity_loss(total, "none")

    assert gradient_of(loss)[1] == [1.5, 1.5]


def test_no_loss_and_two_losses_are_errors():
    with pytest.raises(poptorch.Error, match="Couldn't find a loss in graph"):
        gradient_of(lambda w, x: (w - x).square().mean())
    with pytest.raises(poptorch.Error, match=r"Multiple independent losses found.*mse_loss, l1_loss"):
        gradient_of(lambda w, x: F.mse_loss(w, x) + F.l1_loss(w, x))


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, x: F.cross_entropy(w[None], x[:1].long()),
        lambda w, x: F.nll_loss(w[None], x[:1].long()),
        lambda w, x: F.smooth_l1_loss(w, x),
        lambda w, x: F.binary_cross_entropy(w.sigmoid(), x),
        lambda w, x: F.binary_cross_entropy_with_logits(w, x),
        lambda w, x: F.kl_div(w, x + 0.5, reduction="sum"),
        lambda w, x: F.poisson_nll_loss(w, x),
        lambda w, x: F.ctc_loss(
            w.log_softmax(0).view(1, 1, 2), x[:1].long()[None] + 1, x[:1].long() + 1, x[:1].long() + 1
        ),
        lambda w, x: F.margin_ranking_loss(w, x, x - 1),
        lambda w, x: F.soft_margin_loss(w, x + 1),
        lambda w, x: F.hinge_embedding_loss(w, x + 1),
        lambda w, x: F.cosine_embedding_loss(w[None], torch.tensor([[1.0, 0]]), x[:1] + 1),
        lambda w, x: F.triplet_margin_loss(w[None], x[None], x[None] + 1.5),
    ],
)
def test_each_built_in_loss_has_pytorchs_gradient(loss):
    weight = torch.ones(2, requires_grad=True)
    loss(weight, torch.zeros(2)).backward()
    assert weight.grad.any()
    assert gradient_of(loss)[1] == pytest.approx(weight.grad.tolist(), abs=1e-6)
