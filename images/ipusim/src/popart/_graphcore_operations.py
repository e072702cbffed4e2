"""Builder.aiGraphcore. Each operator is written out in ONNX's own, so that any runtime can run the model."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from popart import _placement
from popart._enums import ReductionType
from popart._errors import needed, popart_exception

if TYPE_CHECKING:
    from popart._builder import Builder


def _operator(inputs: int) -> Callable[[Callable[..., str]], Callable[..., str]]:
    """Check an operator's inputs, and group its nodes, so that a later mark on its result is on them all."""

    def decorate(method: Callable[..., str]) -> Callable[..., str]:
        @functools.wraps(method)
        def add(self: GraphcoreOperations, args: Sequence[str], *others: Any, **named: Any) -> str:
            if isinstance(args, str) or len(args) != inputs:
                raise popart_exception(f"{method.__name__} takes a list of {inputs} tensor id(s).")
            builder, first = self._builder, len(self._builder._graph.node)
            result = method(self, args, *others, **named)
            builder._parts[result] = range(first, len(builder._graph.node))
            return result

        return add

    return decorate


class GraphcoreOperations:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def __getattr__(self, name: str) -> Any:
        known = ", ".join(one for one in vars(type(self)) if not one.startswith("_"))
        raise AttributeError(f"aiGraphcore.{name} is not simulated. These are: {known}.")

    def _node(self, kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        return self._builder._add_node(kind, inputs, 1, name, attributes)[0]

    def _constant(self, value: Any, dtype: str) -> str:
        return self._builder.aiOnnx.constant(needed("numpy").array(value, dtype))

    def _like(self, value: float, other: str) -> str:
        return self._constant(value, self._builder.getTensorDtypeString(other))

    def _reshaped(self, x: str, shape: Sequence[int], name: str = "") -> str:
        return self._node("Reshape", x, self._constant(shape, "int64"), name=name)

    def _reduced(self, x: str, reduction: ReductionType, name: str) -> str:
        if ReductionType(reduction) == ReductionType.NoReduction:
            return self._node("Identity", x, name=name)
        return self._node(f"Reduce{ReductionType(reduction).name}", x, name=name, keepdims=0)

    @_operator(1)
    def identityloss(
        self, args: Sequence[str], reduction: ReductionType = ReductionType.Mean, debugContext: str = ""
    ) -> str:
        return self._reduced(args[0], reduction, debugContext or "IdentityLoss")

    @_operator(1)
    def l1loss(
        self,
        args: Sequence[str],
        lambda_: float,
        reduction: ReductionType = ReductionType.Mean,
        debugContext: str = "",
    ) -> str:
        scaled = self._node("Mul", self._node("Abs", args[0]), self._like(lambda_, args[0]))
        return self._reduced(scaled, reduction, debugContext or "L1")

    @_operator(2)
    def nllloss(
        self,
        args: Sequence[str],
        reduction: ReductionType = ReductionType.Mean,
        ignoreIndex: int | None = None,
        inputIsLogProbability: bool = False,
        debugContext: str = "",
    ) -> str:
        (scores, labels), builder, name = args, self._builder, debugContext or "Nll"
        *shape, classes = builder.getTensorShape(scores)
        kind, label_kind = builder.getTensorDtypeString(scores), builder.getTensorDtypeString(labels)
        if builder.getTensorShape(labels) != shape or "int" not in label_kind:
            raise popart_exception(
                f"For {scores}, nllloss needs integer labels of shape {shape}, not {builder._info(labels)}."
            )
        count, types = math.prod(shape), needed("onnx").TensorProto
        column = self._node("Cast", self._reshaped(labels, [count, 1]), to=types.INT32)
        logarithms = self._reshaped(
            scores if inputIsLogProbability else self._logarithm(scores), [count * classes]
        )
        kept = self._constant([[True]] * count, "bool")
        if ignoreIndex is not None:
            kept = self._node("Not", self._node("Equal", column, self._constant(ignoreIndex, "int32")))
        rows = self._constant([[row * classes] for row in range(count)], "int32")
        # Looking a label up first makes one that is out of range an error, and not another row's class.
        label = self._node(
            "Gather",
            self._constant(range(classes), "int32"),
            self._node("Mul", column, self._node("Cast", kept, to=types.INT32)),
        )
        picked = self._node("Neg", self._node("Gather", logarithms, self._node("Add", rows, label)))
        losses = self._reshaped(self._node("Where", kept, picked, self._constant(0, kind)), shape)
        if ignoreIndex is None or reduction != ReductionType.Mean:
            return self._reduced(losses, reduction, name)
        counted = self._node("Cast", kept, to=getattr(types, builder._info(scores).data_type()))
        total, number = (self._reduced(one, ReductionType.Sum, "") for one in (losses, counted))
        return self._node("Div", total, self._node("Max", number, self._constant(1, kind)), name=name)

    def _logarithm(self, probabilities: str) -> str:
        """As on the SDK, a softmax and its loss are differentiated together, so that nothing underflows."""
        source = self._builder._producer(probabilities)
        if source is None or source.op_type != "Softmax":
            tiny = self._like(1e-7, probabilities)
            return self._node("Log", self._node("Add", probabilities, tiny))
        return self._node(
            "LogSoftmax",
            source.input[0],
            **{one.name: one.i for one in source.attribute if one.name == "axis"},
        )

    @_operator(1)
    def gelu(self, args: Sequence[str], debugContext: str = "") -> str:
        """The approximation by tanh."""
        (x,), root = args, math.sqrt(2 / math.pi)
        square = self._node("Mul", self._node("Mul", x, x), self._like(0.044715 * 2 * root, x))
        inner = self._node("Mul", x, self._node("Add", square, self._like(2 * root, x)))
        return self._node("Mul", x, self._node("Sigmoid", inner), name=debugContext or "Gelu")

    @_operator(1)
    def scale(self, args: Sequence[str], scale: float, debugContext: str = "") -> str:
        return self._node("Mul", args[0], self._like(scale, args[0]), name=debugContext or "Scale")

    @_operator(1)
    def detach(self, args: Sequence[str], debugContext: str = "") -> str:
        return self._builder._add_node(
            "Identity", args, 1, debugContext or "Detach", {_placement.DETACHED: 1}
        )[0]
