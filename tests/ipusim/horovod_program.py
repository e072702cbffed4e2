"""Run by two instances of poprun. Each checks what Horovod's operations give it."""

import horovod.torch as hvd
import pytest
import torch

from ipusim.errors import SimulatorError

with pytest.raises(ValueError, match="not been initialized"):
    hvd.rank()
hvd.init()
me = hvd.rank()
assert (hvd.size(), hvd.local_rank()) == (2, me)

own = torch.tensor([1.0, 2.0]) * (me + 1)
assert hvd.allreduce(own).tolist() == hvd.allreduce(own, op=hvd.Average).tolist() == [1.5, 3]
assert hvd.allreduce(own, average=False).tolist() == [3, 6]
assert [one.item() for one in hvd.grouped_allreduce([torch.tensor(me), own.sum()], op=hvd.Sum)] == [1, 9]
assert hvd.allreduce(torch.tensor(me + 2)).item() == 2
assert hvd.allgather(own[: me + 1]).tolist() == [1, 2, 4]
assert hvd.broadcast(own, root_rank=1).tolist() == [2, 4]
assert own.tolist() == [me + 1, 2 * me + 2]
assert hvd.allreduce_(own.clone(), op=hvd.Sum).tolist() == [3, 6]
assert hvd.allgather_object({"me": me}) == [{"me": 0}, {"me": 1}]
assert hvd.broadcast_object(f"from {me}") == "from 0"

weight = own.clone().requires_grad_()
(hvd.allreduce(weight, op=hvd.Sum) * own).sum().backward()
assert weight.grad.tolist() == [3, 6]

torch.manual_seed(me)
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
optimizer = torch.optim.SGD(model.parameters(), lr=me + 1)
before = hvd.allgather_object(model[0].weight.tolist())
hvd.broadcast_parameters(model.state_dict(), root_rank=1)
hvd.broadcast_optimizer_state(optimizer, root_rank=1)
assert before[0] != before[1] == model[0].weight.tolist()
assert optimizer.param_groups[0]["lr"] == 2

with pytest.raises(SimulatorError, match=r"hvd.allreduce on torch.float32 \[1\]"):
    hvd.allreduce(own[: me + 1])
with pytest.raises(AttributeError, match="share their gradients already"):
    hvd.DistributedOptimizer(optimizer)
if me:
    with pytest.raises(SimulatorError, match="Instance 0 ended"):
        hvd.barrier()
print("checked")
