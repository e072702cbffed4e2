"""MPI's world communicator, between the instances of poprun.

As in mpi4py, methods in lower case take any object, and capitalized ones fill arrays.
"""

from __future__ import annotations

import functools
import operator
import os
import socket
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ipusim import messages
from ipusim.errors import SimulatorError

messages.require_no_other_launcher("mpi4py")

ANY_SOURCE = ANY_TAG = -1
IN_PLACE = object()

BYTE, BOOL, INT, LONG, FLOAT, DOUBLE = map(np.dtype, (np.uint8, bool, np.intc, np.int_, np.single, np.double))
INT32_T, INT64_T = np.dtype(np.int32), np.dtype(np.int64)


@dataclass(frozen=True)
class Op:
    """A reduction, as it applies to objects and to arrays."""

    of_objects: Callable[[Any, Any], Any]
    of_arrays: Callable[[Any, Any], Any]

    def __call__(self, first: Any, second: Any) -> Any:
        return self.of_objects(first, second)


SUM, PROD = Op(operator.add, np.add), Op(operator.mul, np.multiply)
MAX, MIN = Op(max, np.maximum), Op(min, np.minimum)
LAND, LOR = Op(lambda a, b: a and b, np.logical_and), Op(lambda a, b: a or b, np.logical_or)

Wtime = time.monotonic
Get_processor_name = socket.gethostname


def Is_initialized() -> bool:
    return True


def _flat(buffer: Any) -> np.ndarray:
    """A flat view of an array, or of `[array, type]`, in the order of its memory."""
    dtype = None
    if isinstance(buffer, (list, tuple)):
        if len(buffer) != 2 or not isinstance(buffer[1], np.dtype):
            raise SimulatorError("Counts and displacements are not simulated. Pass a slice of the array.")
        buffer, dtype = buffer
    array = np.asarray(buffer if hasattr(buffer, "__array__") else memoryview(buffer))
    if not array.flags.forc:
        raise ValueError("The array is not contiguous. Pass numpy.ascontiguousarray() of it.")
    flat = array.ravel(order="K")
    return flat if dtype is None else flat.view(dtype)


def _fill(buffer: Any, values: np.ndarray, *, partly: bool = False) -> None:
    target = _flat(buffer)
    if (
        target.dtype != values.dtype
        or target.size < values.size
        or (target.size > values.size and not partly)
    ):
        raise SimulatorError(
            f"{values.size} values of {values.dtype} arrived for an array of {target.size} of "
            f"{target.dtype}. Give it their type and size."
        )
    target[: values.size] = values


class Comm:
    def __init__(self) -> None:
        self._collective = messages.channel("mpi-collective")
        self._direct = messages.channel("mpi-direct")
        self.rank, self.size = self._direct.index, self._direct.count

    def Get_rank(self) -> int:
        return self.rank

    def Get_size(self) -> int:
        return self.size

    def Barrier(self) -> None:
        self._collective.all_gather("Barrier")

    barrier = Barrier

    def Abort(self, errorcode: int = 0) -> NoReturn:
        """End this instance with a failing status, upon which poprun ends the rest."""
        sys.stdout.flush()
        os._exit(errorcode % 256 or 1)

    def send(self, obj: object, dest: int, tag: int = 0) -> None:
        self._direct.send(dest, tag, obj)

    def recv(self, buf: object = None, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Any:
        wanted = (None if source == ANY_SOURCE else source, None if tag == ANY_TAG else tag)
        return self._direct.receive(*wanted).value()

    def bcast(self, obj: object = None, root: int = 0) -> Any:
        return self._collective.broadcast("bcast", obj, root)

    def allgather(self, sendobj: object) -> list[Any]:
        return self._collective.all_gather("allgather", sendobj)

    def gather(self, sendobj: object, root: int = 0) -> list[Any] | None:
        self._collective.check_index(root)
        values = [sendobj if target == root else None for target in range(self.size)]
        gathered = self._collective.exchange(f"gather to {root}", values)
        return gathered if self.rank == root else None

    def scatter(self, sendobj: Any = None, root: int = 0) -> Any:
        self._collective.check_index(root)
        values = self._one_each(sendobj) if self.rank == root else [None] * self.size
        return self._collective.exchange(f"scatter from {root}", values)[root]

    def alltoall(self, sendobj: Iterable[object]) -> list[Any]:
        return self._collective.exchange("alltoall", self._one_each(sendobj))

    def allreduce(self, sendobj: object, op: Callable[[Any, Any], Any] = SUM) -> Any:
        return functools.reduce(op, self.allgather(sendobj))

    def reduce(self, sendobj: object, op: Callable[[Any, Any], Any] = SUM, root: int = 0) -> Any:
        gathered = self.gather(sendobj, root)
        return None if gathered is None else functools.reduce(op, gathered)

    def Send(self, buf: Any, dest: int, tag: int = 0) -> None:
        self.send(_flat(buf), dest, tag)

    def Recv(self, buf: Any, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> None:
        _fill(buf, self.recv(source=source, tag=tag), partly=True)

    def Bcast(self, buf: Any, root: int = 0) -> None:
        values = self.bcast(_flat(buf), root)
        if self.rank != root:
            _fill(buf, values)

    def Allgather(self, sendbuf: Any, recvbuf: Any) -> None:
        _fill(recvbuf, np.concatenate(self.allgather(self._own_part(sendbuf, recvbuf))))

    def Gather(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        if parts := self.gather(self._own_part(sendbuf, recvbuf), root):
            _fill(recvbuf, np.concatenate(parts))

    def Scatter(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        part = self.scatter(np.split(_flat(sendbuf), self.size) if self.rank == root else None, root)
        if recvbuf is not IN_PLACE:
            _fill(recvbuf, part)

    def Allreduce(self, sendbuf: Any, recvbuf: Any, op: Op = SUM) -> None:
        _fill(recvbuf, _reduced(self.allgather(_flat(recvbuf if sendbuf is IN_PLACE else sendbuf)), op))

    def Reduce(self, sendbuf: Any, recvbuf: Any, op: Op = SUM, root: int = 0) -> None:
        if parts := self.gather(_flat(recvbuf if sendbuf is IN_PLACE else sendbuf), root):
            _fill(recvbuf, _reduced(parts, op))

    def _one_each(self, items: Iterable[object]) -> list[object]:
        values = list(items)
        if len(values) != self.size:
            raise ValueError(f"Expected one item for each of {self.size} instance(s), not {len(values)}.")
        return values

    def _own_part(self, sendbuf: Any, recvbuf: Any) -> np.ndarray:
        return np.split(_flat(recvbuf), self.size)[self.rank] if sendbuf is IN_PLACE else _flat(sendbuf)

    def __getattr__(self, name: str) -> object:
        known = ", ".join(one for one in vars(Comm) if not one.startswith("_"))
        raise AttributeError(f"Comm.{name} is not simulated. These are: {known}.")


def _reduced(parts: list[np.ndarray], op: Op) -> np.ndarray:
    if len({(part.size, part.dtype) for part in parts}) > 1:
        raise SimulatorError("The instances' arrays differ in size or type. Reduce arrays that are alike.")
    return functools.reduce(op.of_arrays, parts).astype(parts[0].dtype)


Intracomm = Comm
COMM_WORLD = Comm()


def __getattr__(name: str) -> object:
    raise AttributeError(f"mpi4py.MPI.{name} is not simulated. Use the blocking methods of COMM_WORLD.")
