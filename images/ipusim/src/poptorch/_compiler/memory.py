"""Estimates each IPU's memory from the graph. docs/simulator/simulator.md gives the method."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace

from ipusim.memory import Estimate, Usage, live_bytes
from poptorch._compiler.graph import FLOAT, HALF, Graph, Node, walk
from poptorch._compiler.placement import PlacedStage, ipus_per_replica
from poptorch._optimizers.config import OptimizerConfig
from poptorch._options.branches import TensorLocationSettings
from poptorch.options import Options

ELEMENT_BYTES = {FLOAT: 4, HALF: 2, "int64": 4, "int32": 4, "int16": 2, "int8": 1, "uint8": 1, "bool": 1}

# What an operation's backward pass needs. Any operation not listed needs its inputs.
NEEDS_RESULT = frozenset({"relu", "sigmoid", "tanh", "softmax", "log_softmax", "exp", "sqrt"})
NEEDS_NOTHING = frozenset(
    {"add", "sub", "rsub", "neg", "sum", "mean", "cat", "stack", "pad", "_to_copy", "copy", "clone"}
    | {"contiguous", "reshape", "flatten", "dropout"}  # the IPU regenerates a dropout mask from its seed
)
SCALING = frozenset({"mul", "div"})
LAYER = re.compile(r".*?\b\d+\b|[^.]*")


@dataclass(frozen=True)
class Variant:
    """Changes to a model whose effect on memory can be worked out without tracing it again."""

    batch_scale: float = 1.0
    half: bool = False
    half_accumulators: bool = False
    optimizer_off_chip: bool = False
    optimizer_sharded: bool = False
    recompute_layers: bool = False


AS_IT_IS = Variant()


class Estimator:
    def __init__(
        self, graph: Graph, stages: list[PlacedStage], options: Options, optimizer: OptimizerConfig | None
    ) -> None:
        self.graph, self.stages, self.options, self.optimizer = graph, stages, options, optimizer
        self.resident = {*graph.state.values(), *graph.constants}
        self.trained = {graph.state[name]: name for name in optimizer.names} if optimizer else {}
        self.per_sample = self._downstream_of(graph.inputs, lambda node: True)
        self.with_gradient = self._downstream_of(self.trained, lambda node: node.differentiable)

    def _downstream_of(self, sources: Iterable[int], passes: Callable[[Node], bool]) -> set[int]:
        reached = set(sources)

        def visit(nodes: list[Node]) -> None:
            for node in nodes:
                if passes(node) and not reached.isdisjoint(self._storages(node.reads)):
                    for body in node.bodies:
                        reached.update(body.inputs)
                        visit(body.nodes)
                    reached.update(self._storages(node.results))

        visit(self.graph.nodes)
        return reached

    def _storages(self, values: Iterable[int]) -> set[int]:
        return {self.graph.storage(value) for value in values}

    def _activations(self, values: Iterable[int]) -> set[int]:
        return self._storages(values) - self.resident

    def _size(self, storage: int, variant: Variant, dtype: str | None = None) -> int:
        value = self.graph.values[storage]
        dtype = dtype or (HALF if variant.half and value.dtype == FLOAT else value.dtype)
        scale = variant.batch_scale if storage in self.per_sample and storage not in self.resident else 1
        return int(value.elements * scale) * ELEMENT_BYTES[dtype]

    def _on_chip(self, storage: int, size: int, location: TensorLocationSettings) -> int:
        elements = self.graph.values[storage].elements
        if not location.on_chip and elements >= location.min_elements_for_off_chip:
            return 0
        if (
            location.replicated_tensor_sharding
            and elements >= location.min_elements_for_replicated_tensor_sharding
        ):
            return -(-size // self.options.replication_factor)
        return size

    def estimate(self, variant: Variant = AS_IT_IS) -> Estimate:
        live = self._live_bytes(variant)
        phases: dict[tuple[int, int], Usage] = {}
        used: dict[tuple[int, int], set[int]] = {}
        for index, stage in enumerate(self.stages):
            nodes = self.graph.nodes[stage.start : stage.end]
            place = (stage.ipu, stage.phase)
            usage = phases.setdefault(place, Usage())
            used.setdefault(place, set()).update(self._storages(v for node in nodes for v in node.reads))
            usage.temporaries = max([usage.temporaries, *live[stage.start : stage.end]])
            if self.optimizer:
                usage.stashed_activations += self._stash(nodes, index, variant)
        for place, usage in phases.items():
            for storage in used[place] & self.resident:
                self._add_weight(usage, storage, variant)
        # Phases take turns on an IPU, so it needs room for the largest.
        return Estimate(
            [
                max(
                    (usage for (at, _), usage in phases.items() if at == ipu),
                    key=lambda u: u.total,
                    default=Usage(),
                )
                for ipu in range(ipus_per_replica(self.stages))
            ]
        )

    def _add_weight(self, usage: Usage, storage: int, variant: Variant) -> None:
        locations = self.options.TensorLocations
        usage.weights += self._on_chip(storage, self._size(storage, variant), locations.location_weight)
        if self.optimizer is None or storage not in self.trained:
            return
        accumulates = self.options.Training.gradient_accumulation * self.options.replication_factor > 1
        accumulator = HALF if variant.half_accumulators else self.optimizer.shared["accum_type"]
        gradient = self._size(storage, variant, accumulator if accumulates else None)
        usage.gradients += self._on_chip(storage, gradient, locations.location_accumulator)
        location = locations.location_optimizer
        if variant.optimizer_off_chip or variant.optimizer_sharded:
            location = location._clone().useOnChipStorage(location.on_chip and not variant.optimizer_off_chip)
            location.useReplicatedTensorSharding(True)
        for dtype in self.optimizer.stored_state_types(self.trained[storage]):
            usage.optimizer_state += self._on_chip(storage, self._size(storage, variant, dtype), location)

    def _live_bytes(self, variant: Variant) -> list[int]:
        """For each node, the activations that exist while it runs, if each is freed after its last use."""
        uses = [self._activations([*node.reads, *node.results]) for node in self.graph.nodes]
        if uses:
            uses[-1] |= self._activations(self.graph.outputs) & set().union(*uses)
        return live_bytes(uses, lambda storage: self._size(storage, variant))

    def _stash(self, nodes: list[Node], index: int, variant: Variant) -> int:
        """What a stage holds between its forward and backward passes."""
        pipelined = self.options.execution_strategy["kind"] == "pipelined"
        in_flight = 2 * (len(self.stages) - 1 - index) + 1 if pipelined else 1
        recomputes = self.options._Popart.options.get("autoRecomputation") != 0 or variant.recompute_layers
        segments = list(_segments(nodes, by_layer=variant.recompute_layers)) if recomputes else [nodes]
        entering: set[int] = set()
        for segment in segments:
            entering |= self._entering(segment)
        location = self.options.TensorLocations.location_activation
        stored = sum(self._on_chip(one, self._size(one, variant), location) for one in entering)
        needed = max(
            sum(
                times * self._size(one, variant)
                for one, times in self._needed(segment).items()
                if one not in entering
            )
            for segment in segments
        )
        return in_flight * stored + needed * (1 if recomputes else in_flight)

    def _entering(self, nodes: list[Node]) -> set[int]:
        inside = list(walk(nodes))
        made = {value for node in inside for value in node.outputs}
        made.update(value for node in inside for body in node.bodies for value in body.inputs)
        return self._activations(value for node in inside for value in node.reads) - made

    def _needed(self, nodes: list[Node]) -> Counter[int]:
        """The storages that the backward pass needs, and how many copies of each."""
        needed: Counter[int] = Counter()
        for node in nodes:
            name = node.name.rstrip("_")
            if not node.differentiable or self.with_gradient.isdisjoint(self._storages(node.reads)):
                continue
            if name == "for_loop":
                inside = self._needed(node.bodies[0].nodes)
                outer = self._entering([node])
                needed |= Counter(
                    {one: n * (1 if one in outer else node.args[0]) for one, n in inside.items()}
                )
            elif name in NEEDS_RESULT:
                needed |= Counter(self._activations(node.results))
            elif not (
                name in NEEDS_NOTHING or self._is_view(node) or (name in SCALING and len(node.reads) == 1)
            ):
                needed |= Counter(self._activations(node.reads))
        return needed

    def _is_view(self, node: Node) -> bool:
        return not node.writes and self._storages(node.results) <= self._storages(node.reads)

    def alternatives(self, micro_batch: int) -> Iterator[tuple[str, Estimate]]:
        """Single changes with their estimates; then, if none of those fits, several at once."""
        changes = self._changes()
        tried = [(text, self.estimate(variant)) for text, variant in changes]
        tried += self._smaller_batch(micro_batch, Variant(), [])
        yield from tried
        if any(estimate.fits for _, estimate in tried):
            return
        combined, texts = Variant(), []
        for text, variant in changes:
            merged = Variant(*(max(pair) for pair in zip(astuple(combined), astuple(variant))))
            if self.estimate(merged).peak < self.estimate(combined).peak:
                combined = merged
                texts.append(text)
                if self.estimate(combined).fits:
                    yield ", and ".join(texts), self.estimate(combined)
                    return
        yield from self._smaller_batch(micro_batch, combined, texts)

    def _changes(self) -> list[tuple[str, Variant]]:
        changes = [("half precision, with model.half() and half inputs", Variant(half=True))]
        if self.optimizer is None:
            return changes
        setter = "TensorLocations.setOptimizerLocation(TensorLocationSettings()."
        changes.append(("a recomputationCheckpoint after each layer", Variant(recompute_layers=True)))
        changes.append(
            (
                f"off-chip optimizer state, with {setter}useOnChipStorage(False))",
                Variant(optimizer_off_chip=True),
            )
        )
        changes.append(("accum_type=torch.half in the optimizer", Variant(half_accumulators=True)))
        if self.options.replication_factor > 1:
            text = f"replicated tensor sharding, with {setter}useReplicatedTensorSharding(True))"
            changes.append((text, Variant(optimizer_sharded=True)))
        return changes

    def _smaller_batch(self, micro_batch: int, base: Variant, texts: list[str]) -> list[tuple[str, Estimate]]:
        size = micro_batch // 2
        while size:
            estimate = self.estimate(replace(base, batch_scale=size / micro_batch))
            if estimate.fits:
                return [
                    (", and ".join([*texts, f"a micro-batch of {size} instead of {micro_batch}"]), estimate)
                ]
            size //= 2
        return []


def _segments(nodes: list[Node], *, by_layer: bool) -> Iterator[list[Node]]:
    """The runs of operations that are recomputed together."""
    start = 0
    for position, (node, following) in enumerate(zip(nodes, nodes[1:]), start=1):
        if node.name == "checkpoint" or (by_layer and _layer(node) != _layer(following)):
            yield nodes[start:position]
            start = position
    yield nodes[start:]


def _layer(node: Node) -> str:
    """The module's path up to its first index, as in "encoder.layer.3", or else its first name."""
    match = LAYER.match(node.scope)
    return match[0] if match else ""
