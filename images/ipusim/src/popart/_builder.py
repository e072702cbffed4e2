"""Builder: makes an ONNX model, or loads one to add to."""

from __future__ import annotations

import contextlib
import functools
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from popart import _placement
from popart._errors import Partial, needed, popart_exception, refuse
from popart._graphcore_operations import GraphcoreOperations
from popart._tensors import TensorInfo, infos_of

DEFAULT_OPSET = 10
IR_VERSION = 6


def load(model: str | bytes | os.PathLike[str]) -> Any:
    """From a file's name, or from its content."""
    onnx = needed("onnx")
    try:
        loaded = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(os.fspath(model))
    except OSError as error:
        raise popart_exception(
            f"Cannot read the model {model!r}: {error.strerror}. Check its path."
        ) from None
    except needed("google.protobuf.message").DecodeError:
        loaded = None
    if loaded is None or not loaded.HasField("graph"):
        raise popart_exception("This is not an ONNX model. Pass an .onnx file, or Builder.getModelProto().")
    return loaded


def save(model: Any, filename: str | os.PathLike[str]) -> None:
    """Replace the file in one step, so that a failure leaves the last checkpoint whole."""
    path = Path(filename).resolve()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(model.SerializeToString())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise popart_exception(f"Cannot write the model {filename}: {error.strerror}.") from None


class Builder(Partial):
    def __init__(self, modelProtoOrFilename: Any = None, opsets: dict[str, int] | None = None) -> None:
        helper = needed("onnx").helper
        if modelProtoOrFilename is None:
            opset = helper.make_opsetid("", (opsets or {}).get("ai.onnx", DEFAULT_OPSET))
            graph = helper.make_graph([], "BuilderGraph", [], [])
            self._model = helper.make_model(graph, opset_imports=[opset], ir_version=IR_VERSION)
        else:
            self._model = load(modelProtoOrFilename)
        self._graph = self._model.graph
        self._names = {one.name for one in (*self._graph.input, *self._graph.initializer)}
        self._names.update(name for node in self._graph.node for name in node.output)
        self._scopes: list[str] = []
        self._marks: list[tuple[str, int]] = []
        # The positions of the nodes that stand for one of aiGraphcore's operators, by its result.
        self._parts: dict[str, range] = {}
        self.aiGraphcore = GraphcoreOperations(self)
        self.aiOnnx = _Operations(self, next(o.version for o in self._model.opset_import if not o.domain))

    def _new_name(self, stem: str) -> str:
        name = stem = "/".join([*self._scopes, stem])
        repeats = 0
        while name in self._names:
            repeats += 1
            name = f"{stem}/{repeats}"
        self._names.add(name)
        return name

    def _check_known(self, names: Sequence[str]) -> None:
        for name in names:
            if not isinstance(name, str) or (name and name not in self._names):
                raise popart_exception(f"The model has no tensor {name!r}. Pass an id that Builder returned.")

    def addInputTensor(self, tensorInfo: Any, *rest: Any, debugContext: str = "") -> str:
        """Takes a TensorInfo, or a type and a shape."""
        if isinstance(tensorInfo, str):
            tensorInfo, rest = TensorInfo(tensorInfo, rest[0]), rest[1:]
        name = self._new_name((rest[0] if rest else debugContext) or "input")
        self._graph.input.append(tensorInfo._value_info(name))
        return name

    def addInitializedInputTensor(self, initVal: Any, debugContext: str = "") -> str:
        name = self._new_name(debugContext or "init_input")
        self._graph.initializer.append(needed("onnx").numpy_helper.from_array(initVal, name))
        return name

    def addOutputTensor(self, outputName: str) -> None:
        self._graph.output.append(self._info(outputName)._value_info(outputName))

    def _add_node(
        self, kind: str, inputs: Sequence[str], count: int, name: str, attributes: Any
    ) -> list[str]:
        self._check_known(inputs)
        outputs = [self._new_name(f"{name or kind}:{index}") for index in range(count)]
        node = needed("onnx").helper.make_node(
            kind, inputs, outputs, outputs[0], **attributes, **dict(self._marks)
        )
        self._graph.node.append(node)
        return outputs

    def _producer(self, name: str) -> Any:
        return next((node for node in self._graph.node if name in node.output), None)

    def _mark(self, name: str, mark: str, value: int) -> None:
        """Mark the operator that makes a tensor."""
        nodes = [self._graph.node[at] for at in self._parts.get(name, ())] or [self._producer(name)]
        if nodes[0] is None:
            raise popart_exception(f"No operator makes {name!r}. Pass an id that one returned.")
        for node in nodes:
            for earlier in [one for one in node.attribute if one.name == mark]:
                node.attribute.remove(earlier)
            node.attribute.append(needed("onnx").helper.make_attribute(mark, value))

    def _placing(self, mark: str, first: str | int, value: int | None) -> Any:
        if value is not None and not isinstance(first, str):  # the number alone, by its name
            first, value = value, None
        number = first if value is None else value
        if not isinstance(number, int) or number < 0:
            raise popart_exception(f"An IPU or a pipeline stage is a whole number from 0, not {number!r}.")
        return _pushed(self._marks, (mark, number)) if value is None else self._mark(str(first), mark, number)

    def _info(self, name: str) -> TensorInfo:
        self._check_known([name])
        info = infos_of(self._model).get(name)
        if info is None:
            raise popart_exception(f"The shape of {name} is not fixed, and an IPU needs it to be.")
        return info

    def getTensorShape(self, id: str) -> list[int]:
        return self._info(id).shape()

    def getTensorDtypeString(self, id: str) -> str:
        return self._info(id).data_type_lcase()

    def getInputTensorIds(self) -> list[str]:
        return list(dict.fromkeys(one.name for one in (*self._graph.input, *self._graph.initializer)))

    def getOutputTensorIds(self) -> list[str]:
        return [one.name for one in self._graph.output]

    def getModelProto(self) -> bytes:
        return self._model.SerializeToString()

    def saveModelProto(self, filename: str) -> None:
        save(self._model, filename)

    def virtualGraph(self, nodeOutputName: str | int = 0, value: int | None = None) -> Any:
        """Given a tensor and an IPU, place its operator. Given an IPU, return a context that places them."""
        return self._placing(_placement.IPU, nodeOutputName, value)

    def pipelineStage(self, nodeOutputName: str | int = 0, value: int | None = None) -> Any:
        return self._placing(_placement.STAGE, nodeOutputName, value)

    def recomputeOutputInBackwardPass(self, nodeOutputName: str) -> None:
        self._mark(nodeOutputName, _placement.RECOMPUTED, 1)

    def nameScope(self, name: str) -> contextlib.AbstractContextManager[None]:
        return _pushed(self._scopes, name)


@contextlib.contextmanager
def _pushed(stack: list[Any], value: Any) -> Iterator[None]:
    stack.append(value)
    try:
        yield
    finally:
        stack.pop()


class _Operations:
    """A method for each ONNX operator of an opset, named in lower case."""

    def __init__(self, builder: Builder, opset: int) -> None:
        self._builder = builder
        history = sorted(needed("onnx").defs.get_all_schemas_with_history(), key=lambda s: s.since_version)
        self._schemas = {s.name.lower(): s for s in history if not s.domain and s.since_version <= opset}
        self._opset = opset

    def constant(self, value: Any, debugContext: str = "") -> str:
        tensor = needed("onnx").numpy_helper.from_array(value)
        return self._builder._add_node("Constant", [], 1, debugContext, {"value": tensor})[0]

    def __getattr__(self, name: str) -> Any:
        schema = vars(self).get("_schemas", {}).get(name.removeprefix("logical_"))
        if schema is None:
            raise AttributeError(f"ONNX's opset {vars(self).get('_opset')} has no operator {name!r}.")
        return functools.partial(self._add, schema)

    def _add(self, schema: Any, args: Sequence[str], *positional: Any, **named: Any) -> str | list[str]:
        if isinstance(args, str):
            raise popart_exception(f"{schema.name} takes a list of tensor ids. Write [{args!r}].")
        counted = schema.min_output != schema.max_output
        # As in PopART: the required attributes and then the rest, each by name. It has no auto_pad.
        attributes = sorted(schema.attributes.values(), key=lambda one: (not one.required, one.name))
        order = [
            *["num_outputs"] * counted,
            *(a.name for a in attributes if a.name != "auto_pad"),
            "debugContext",
        ]
        if len(positional) > len(order) or not set(named) <= set(order):
            raise popart_exception(f"{schema.name} takes a list of tensor ids, then {', '.join(order)}.")
        given = {**dict(zip(order, positional)), **named}
        count, name = given.pop("num_outputs", schema.min_output), given.pop("debugContext", "")
        typed = {key: _typed(schema, key, value) for key, value in given.items() if not _left_out(value)}
        outputs = self._builder._add_node(schema.name, args, count, name, typed)
        return outputs if counted or count > 1 else outputs[0]


def _left_out(value: Any) -> bool:
    return value is None or (isinstance(value, (list, tuple)) and not value)


def _typed(schema: Any, key: str, value: Any) -> Any:
    kind = schema.attributes[key].type.name
    if kind == "GRAPH":
        refuse(schema.name, "Builder makes no subgraphs: load a model that has them.")
    if kind == "TENSOR":
        return needed("onnx").numpy_helper.from_array(value)
    if key == "to" and isinstance(value, str):
        return getattr(needed("onnx").TensorProto, TensorInfo(value, []).data_type())
    return float(value) if kind == "FLOAT" else value
