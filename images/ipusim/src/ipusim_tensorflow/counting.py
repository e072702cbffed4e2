"""The memory and operations of a traced program of the user's own. Keras models have models/estimates.py."""

from __future__ import annotations

from collections.abc import Sequence

from ipusim.memory import Estimate, Usage
from ipusim.profiles.counts import Operation
from ipusim.schedules import Schedule
from ipusim_tensorflow import graphs
from ipusim_tensorflow.placement import Placed

UPDATES = ("ResourceApply", "ResourceSparseApply")


def trains(program: Sequence[Placed]) -> bool:
    return any(one.is_backward or one.operation.type.startswith(UPDATES) for one in program)


class Counter:
    def __init__(self, program: Sequence[Placed], stage_ipus: Sequence[int]) -> None:
        self._stage_ipus = stage_ipus
        self._updates = [one.operation for one in program if one.operation.type.startswith(UPDATES)]
        self._backward = [one.operation for one in program if one.is_backward]
        later = {*self._updates, *self._backward}
        self._forward = [one for one in program if one.operation not in later]
        # Each variable's size on each IPU that reads it, by the operation that is the first there to do so.
        self._weights: list[dict[int, int]] = []
        seen: set[tuple[int, int]] = set()
        for placed in self._forward:
            ipu = stage_ipus[placed.stage]
            read = dict(filter(None, map(graphs.variable_behind, placed.operation.inputs)))
            self._weights.append({key: size for key, size in read.items() if (key, ipu) not in seen})
            seen.update((key, ipu) for key in read)

    def operations(self) -> list[Operation]:
        return [
            Operation(
                one.operation.type,
                ".".join(one.operation.name.split("/")[:-1]),
                one.stage,
                graphs.multiply_adds(one.operation),
                graphs.result_bytes(one.operation),
                sum(weights.values()),
            )
            for one, weights in zip(self._forward, self._weights)
            if weights or one.operation.type not in graphs.NOT_COMPUTED
        ]

    def estimate(
        self, schedule: Schedule, *, recompute: bool = False, offload_state: bool = False
    ) -> Estimate:
        ipus = [Usage() for _ in range(max(self._stage_ipus) + 1)]
        state = self._optimizer_state()
        for placed, weights in zip(self._forward, self._weights):
            usage = ipus[self._stage_ipus[placed.stage]]
            usage.weights += sum(weights.values())
            usage.gradients += sum(size for key, size in weights.items() if key in state)
            usage.optimizer_state += 0 if offload_state else sum(state.get(key, 0) for key in weights)
        needed = {graphs.storage(tensor).ref() for one in self._backward for tensor in one.inputs}
        for stage, ipu in enumerate(self._stage_ipus):
            operations = [one.operation for one in self._forward if one.stage == stage]
            ipus[ipu].temporaries = max(ipus[ipu].temporaries, graphs.peak_bytes(operations))
            if schedule.training:
                own = set(operations)
                inputs = (graphs.storage(tensor) for one in operations for tensor in one.inputs)
                entering = sum(graphs.activations(one for one in inputs if one.op not in own).values())
                results = (tensor for one in operations for tensor in one.outputs if tensor.ref() in needed)
                inside = sum(graphs.activations(results).values())
                in_flight = schedule.in_flight(stage) if schedule.stages > 1 else 1
                ipus[ipu].stashed_activations += in_flight * entering + inside * (
                    1 if recompute else in_flight
                )
        return Estimate(ipus)

    def _optimizer_state(self) -> dict[int, int]:
        """The size of each trained variable's moments. An update's first handle is the variable's own."""
        found = [list(filter(None, map(graphs.variable_behind, one.inputs))) for one in self._updates]
        return {handles[0][0]: sum(size for _, size in handles[1:]) for handles in found if handles}
