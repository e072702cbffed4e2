"""What forward cannot do on an IPU is refused in plain words."""

import pytest
import torch
from models import on_ipu
from torch import nn

import poptorch

X = torch.ones(2, 4)


@pytest.mark.parametrize("name", ["weight", "average"])
def test_assigning_the_data_of_a_weight_is_refused_and_leaves_it_whole(name):
    def forward(self, x):
        getattr(self, name).data = getattr(self, name) * 0.9 + x.mean(0)
        return x

    wrapped = on_ipu(forward, weight=nn.Parameter(torch.ones(4)), average=torch.ones(4))
    with pytest.raises(poptorch.Error, match=f"reassigns {name}.data.*copy_"):
        wrapped(X)
    assert getattr(wrapped, name).tolist() == [1] * 4


def test_moving_a_layer_to_where_it_is_assigns_nothing():
    wrapped = on_ipu(lambda self, x: self.layer.to(x.device)(x), layer=nn.Linear(4, 4))
    torch.testing.assert_close(wrapped(X), wrapped.layer(X))


def test_assigning_the_data_of_an_activation_is_refused():
    def forward(self, x):
        x.data = x.data.sign()

    with pytest.raises(poptorch.Error, match=r"data of an activation.*detach"):
        on_ipu(forward)(X)
