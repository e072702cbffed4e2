"""Run by two instances of poprun. Each checks what mpi4py's operations give it."""

import numpy as np
import pytest
from mpi4py import MPI

from ipusim.errors import SimulatorError

comm = MPI.COMM_WORLD
me = comm.Get_rank()
assert (comm.Get_size(), comm.size, comm.rank) == (2, 2, me)

assert comm.bcast(f"from {me}", root=1) == "from 1"
assert comm.gather(me * 10) == (None if me else [0, 10])
assert comm.scatter(None if me else "ab") == "ab"[me]
assert comm.alltoall([(me, 0), (me, 1)]) == [(0, me), (1, me)]
assert (comm.allreduce(me + 2), comm.allreduce(me + 2, op=MPI.MAX)) == (5, 3)
assert comm.reduce(me + 2, MPI.PROD, root=1) == (6 if me else None)

for tag, text in [(1, "first"), (2, "second"), (1, "third")]:
    comm.send(text, dest=1 - me, tag=tag)
comm.Barrier()
assert [comm.recv(tag=2), comm.recv(source=1 - me), comm.recv()] == ["second", "first", "third"]

own, two, four = np.array([1.0, 2.0]) * (me + 1), np.zeros(2), np.zeros((2, 2))
comm.Allreduce(own, two)
assert two.tolist() == [3, 6]
comm.Allgather([own, MPI.DOUBLE], four)
assert four.tolist() == [[1, 2], [2, 4]]
comm.Scatter(four * 10, two, root=1)
assert two.tolist() == (own * 10).tolist()
comm.Gather(two, four if me else None, root=1)
assert four[0].tolist() == ([10, 20] if me else [1, 2])
comm.Reduce(own if me else MPI.IN_PLACE, None if me else two, MPI.MIN)
assert two.tolist() == ([20, 40] if me else [2, 4])
comm.Send(own, 1 - me)
comm.Recv(two, 1 - me)
assert two.tolist() == [2 - me, 4 - 2 * me]
comm.Bcast(own, root=1)
assert own.tolist() == [2, 4]

with pytest.raises(SimulatorError, match="Give it their type and size"):
    comm.Allreduce(own, np.zeros(2, np.float32))
with pytest.raises(SimulatorError, match="no rank 2"):
    comm.bcast(1, root=2)
with pytest.raises(SimulatorError, match="same calls in the same order"):
    comm.allgather(1) if me else comm.Barrier()
print("checked")
