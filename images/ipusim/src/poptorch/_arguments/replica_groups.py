"""Groups of replicas that share an input, or a value of a weight."""

from __future__ import annotations

from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from poptorch._errors import Error, require
from poptorch.enums import CommGroupType, VariableRetrievalMode

# The kind and size of the groups of each weight that has any.
_weight_groups = WeakIdKeyDictionary()


def group_of_each(replicas: int, kind: CommGroupType, size: int) -> list[int]:
    """The number of each replica's group."""
    size = {CommGroupType.All: replicas, CommGroupType.NoGrouping: 1}.get(kind, size)
    if size < 1 or replicas % size:
        raise Error(
            f"{replicas} replica(s) cannot be put in groups of {size}. "
            "Make replicationFactor a multiple of the size of a group."
        )
    if kind == CommGroupType.Orthogonal:
        return [replica % (replicas // size) for replica in range(replicas)]
    return [replica // size for replica in range(replicas)]


def replicaGrouping(
    weight: nn.Parameter,
    comm_group_type: CommGroupType,
    shards: int,
    variable_retrieval_mode: VariableRetrievalMode,
) -> None:
    """Give each group of `shards` replicas its own entry along the weight's first dimension."""
    require(isinstance(comm_group_type, CommGroupType), "comm_group_type must be a poptorch.CommGroupType.")
    require(
        isinstance(variable_retrieval_mode, VariableRetrievalMode),
        "variable_retrieval_mode must be a poptorch.VariableRetrievalMode.",
    )
    _weight_groups[weight] = (comm_group_type, shards)


def of_weights(model: nn.Module, replicas: int) -> dict[str, list[int]]:
    """For each weight that has several values, which of them each replica gets."""
    found = {}
    for name, weight in model.named_parameters():
        groups = group_of_each(replicas, *_weight_groups.get(weight, (CommGroupType.All, 0)))
        count = max(groups) + 1
        if count == 1:
            continue
        if weight.shape[:1] != (count,):
            raise Error(
                f"{name} has the shape {list(weight.shape)}, but its replicaGrouping makes {count} groups. "
                "Give it one entry for each group along its first dimension."
            )
        found[name] = groups
    return found


nn.Parameter.replicaGrouping = replicaGrouping
