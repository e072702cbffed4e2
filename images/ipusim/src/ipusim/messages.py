"""Messages between the instances of a poprun run.

Each is a file in the run's private folder. poprun carries those for another host to its folder.
"""

from __future__ import annotations

import collections
import functools
import os
import pickle
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipusim import instances
from ipusim.errors import SimulatorError

POLL_SECONDS = 0.005
# What the launchers of Open MPI, MPICH and Horovod call the number of processes.
OTHER_LAUNCHERS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "HOROVOD_SIZE")


@dataclass(frozen=True)
class Message:
    source: int
    tag: object
    pickled: bytes

    def value(self) -> Any:
        return pickle.loads(self.pickled)


class Channel:
    """One stream of messages, in order between each pair of instances. Sending never waits."""

    def __init__(self, name: str, instance: instances.Instance) -> None:
        self.index, self.count = instance.index, instance.count
        self._name, self.instance = name, instance
        self._sent: collections.Counter[int] = collections.Counter()
        self._read: collections.Counter[int] = collections.Counter()
        self._unclaimed: list[Message] = []

    def send(self, target: int, tag: object, value: object) -> None:
        self.check_index(target)
        message = Message(self.index, tag, pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        if target == self.index:
            self._unclaimed.append(message)
            return
        deliver(
            self._path(self.index, target, self._sent[target]), pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        )
        self._sent[target] += 1

    def receive(self, source: int | None = None, tag: object = None) -> Message:
        """Wait for the oldest message from `source` with `tag`. None matches any."""
        if source is not None:
            self.check_index(source)
        senders = range(self.count) if source is None else [source]
        others = [one for one in senders if one != self.index]
        while True:
            # Asked first, because an instance may send its last message and end between the two steps.
            all_ended = all(self.instance.has_ended(other) for other in others)
            for other in others:
                self._read_from(other)
            for position, message in enumerate(self._unclaimed):
                if message.source in senders and tag in (None, message.tag):
                    return self._unclaimed.pop(position)
            if all_ended:
                raise SimulatorError(self._nobody_will_send(others))
            time.sleep(POLL_SECONDS)

    def exchange(self, call: str, values: Sequence[object]) -> list[Any]:
        """Give each instance its one of `values`, and return what each gave this one.

        Every instance must make the same `call`, which is named in the error if one does not.
        """
        for target, value in enumerate(values):
            self.send(target, call, value)
        messages = [self.receive(source) for source in range(self.count)]
        for message in messages:
            if message.tag != call:
                raise SimulatorError(
                    f"Instance {self.index} called {call}, and instance {message.source} called "
                    f"{message.tag}. Every instance must make the same calls in the same order."
                )
        return [message.value() for message in messages]

    def all_gather(self, call: str, value: object = None) -> list[Any]:
        """Every instance's `value`, in order."""
        return self.exchange(call, [value] * self.count)

    def broadcast(self, call: str, value: object, root: int) -> Any:
        """The `value` of instance `root`."""
        self.check_index(root)
        return self.all_gather(f"{call} from {root}", value if self.index == root else None)[root]

    def check_index(self, index: int) -> None:
        if index not in range(self.count):
            raise SimulatorError(
                f"There is no rank {index}: this run has {self.count} instance(s), counted from 0. "
                "Start more with poprun --num-instances."
            )

    def _path(self, source: int, target: int, number: int) -> Path:
        return self.instance.folder / f"{self._name}-{source}-{number}.to-{target}"

    def _read_from(self, source: int) -> None:
        while (path := self._path(source, self.index, self._read[source])).exists():
            self._unclaimed.append(pickle.loads(path.read_bytes()))
            path.unlink()
            self._read[source] += 1

    def _nobody_will_send(self, others: list[int]) -> str:
        if not others:
            return f"Instance {self.index} waits for a message that only it could have sent. Send it first."
        return (
            f"Instance {', '.join(map(str, others))} ended while instance {self.index} waited for it. "
            "Every instance must train and synchronize alike."
        )


def deliver(path: Path, content: bytes) -> None:
    """Write a message's file, so that no reader meets half of it."""
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_bytes(content)
    unfinished.rename(path)


def outbound(folder: Path, local: Collection[int]) -> list[tuple[int, Path]]:
    """The messages in a host's folder for instances other than its own, each with its target."""
    targets = ((path.suffix.removeprefix(".to-"), path) for path in folder.iterdir())
    return [
        (int(target), path) for target, path in targets if target.isdecimal() and int(target) not in local
    ]


@functools.cache
def channel(name: str) -> Channel:
    """This process's channel of that name. Outside poprun, the process is alone on it."""
    return Channel(name, instances.current() or instances.ALONE)


def require_no_other_launcher(library: str) -> None:
    """Refuse mpirun and its kind, under which every process would take itself for the only one."""
    if instances.current() is None and any(os.environ.get(name, "1") != "1" for name in OTHER_LAUNCHERS):
        raise SimulatorError(
            f"This {library} is the simulator's, and connects only the instances of poprun. Start the "
            f"program with poprun, or get the real one with `IPUSIM_PIP_GUARD=off pip install -I {library}`."
        )
