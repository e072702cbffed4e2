"""Groups of replicas that share an input, or a value of a weight."""

import pytest
import torch
from models import Function, linear_loss, on_ipu, options, scalar_model
from torch import nn

import poptorch
from poptorch import CommGroupType, VariableRetrievalMode


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (CommGroupType.Consecutive, [0, 0, 1, 1, 2, 2, 3, 3]),
        (CommGroupType.Orthogonal, [0, 1, 0, 1, 2, 3, 2, 3]),
    ],
)
def test_the_replicas_of_a_group_get_the_same_input(kind, expected):
    opts = options(2, replicas=4).inputReplicaGrouping(2, kind)
    [batch] = poptorch.DataLoader(opts, range(4))
    assert on_ipu(lambda self, x: x, opts)(batch).tolist() == expected


@pytest.mark.parametrize(
    ("kind", "size", "expected"),
    [
        (CommGroupType.Consecutive, 2, [0, 0, 1, 1]),
        (CommGroupType.Orthogonal, 2, [0, 1, 0, 1]),
        (CommGroupType.NoGrouping, 0, [0, 1, 2, 3]),
    ],
)
def test_each_group_sees_its_own_entry_of_a_weight(kind, size, expected):
    weight = nn.Parameter(torch.arange(max(expected) + 1.0).view(-1, 1))
    wrapped = on_ipu(lambda self, x: self.w.view(len(self.w)) * x, options(replicas=4), w=weight)
    wrapped.w.replicaGrouping(kind, size, VariableRetrievalMode.AllReplicas)
    assert wrapped(torch.ones(4)).tolist() == expected
    assert wrapped.w is weight


def test_a_product_split_among_replicas_trains_as_the_whole_one_also_after_an_export(tmp_path):
    def product(weight):
        return Function(
            lambda self, x: poptorch.identity_loss((x @ self.w) ** 2, "mean"), w=nn.Parameter(weight)
        )

    x, weight = torch.randn(6, 5), torch.randn(5, 4)
    whole, split = product(weight.clone()), product(torch.stack(weight.chunk(2, 1)))
    opts = options(replicas=4).inputReplicaGrouping(2, CommGroupType.Consecutive)
    wrapped = poptorch.trainingModel(
        split, opts, poptorch.optim.SGD(split.parameters(), lr=0.1, momentum=0.5)
    )
    wrapped.w.replicaGrouping(CommGroupType.Orthogonal, 2, VariableRetrievalMode.OnePerGroup)
    wrapped(x)
    wrapped.save(tmp_path / "split")
    loaded = poptorch.load(tmp_path / "split")
    loaded(x)
    optimizer = torch.optim.SGD(whole.parameters(), lr=0.1, momentum=0.5)
    for _ in range(2):
        optimizer.zero_grad()
        whole(x).backward()
        optimizer.step()
    torch.testing.assert_close(torch.cat(list(loaded.w), 1), whole.w)


def test_lamb_has_a_trust_ratio_for_each_group():
    model = Function(lambda self, x: linear_loss(self.w, x), w=nn.Parameter(torch.tensor([[1.0], [100]])))
    wrapped = poptorch.trainingModel(
        model, options(replicas=2), poptorch.optim.LAMB(model.parameters(), lr=0.1)
    )
    wrapped.w.replicaGrouping(CommGroupType.NoGrouping, 1, VariableRetrievalMode.OnePerGroup)
    wrapped(torch.ones(2))
    assert model.w.flatten().tolist() == pytest.approx([0.9, 90])


def test_groups_must_fit_the_replicas_and_the_weight():
    with pytest.raises(ValueError, match="Consecutive or"):
        options().inputReplicaGrouping(2, CommGroupType.All)
    with pytest.raises(poptorch.Error, match="groups of 3"):
        poptorch.DataLoader(options(replicas=4).inputReplicaGrouping(3, CommGroupType.Consecutive), range(9))
    wrapped = poptorch.trainingModel(scalar_model(linear_loss, size=3), options(replicas=4))
    wrapped.w.replicaGrouping(CommGroupType.Consecutive, 2, VariableRetrievalMode.OnePerGroup)
    with pytest.raises(poptorch.Error, match=r"w has the shape \[3\].*2 groups"):
        wrapped(torch.ones(4))
