"""Records the operations of one run of `forward`.

Tensors in that run have shapes and types but no data, so a trace costs the same at any batch size.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from poptorch._compiler import shapes
from poptorch._compiler.custom_gradients import in_autograd_function
from poptorch._compiler.graph import (
    BEFORE_ANY_BLOCK,
    Body,
    Graph,
    Node,
    Value,
    check_dense,
    dtype_name,
    traced_dtype,
)
from poptorch._compiler.traced import Traced, escaped, thread, untraced
from poptorch._errors import BACK_END, Error
from poptorch._refusals import findings
from poptorch._refusals.checker import Checker
from poptorch._runtime.program import Program
from poptorch.options import Options

aten = torch.ops.aten

DROPOUTS = frozenset(
    f"{kind}dropout{tail}" for kind in ("", "feature_", "alpha_", "feature_alpha_") for tail in ("", "_")
)
# These update their running statistics without saying so in their schemas.
NORMS = frozenset({"batch_norm", "instance_norm", "native_batch_norm"})
# Set on a constant that an earlier trace left on the model, which is still the IPU's.
CACHED = "_ipu_constant"


class Tracer:
    def __init__(self, state: dict[str, torch.Tensor], options: Options, *, training: bool) -> None:
        self.options = options
        self.graph = Graph()
        self.training = training
        # The paths of the modules that are running, and the names of the open NameScopes.
        self.scopes = [""]
        self.name_scopes: list[str] = []
        self.block: int | None = BEFORE_ANY_BLOCK
        self.next_auto_id = 0
        self.skipped_in_backward: set[str] = set()
        self.checker = Checker(self)
        # Whether one of PyTorch's functions is running on the IPU's tensors.
        self.in_call = False
        # Those of the graph, or of the body that is being traced.
        self.nodes = self.graph.nodes
        self.state_names = {id(tensor): name for name, tensor in state.items()}
        self._host_tensors: dict[int, tuple[torch.Tensor, int]] = {}
        self._uploads: dict[int, int] = {}
        self._metas: list[torch.Tensor] = []
        self._storages: dict[int, int] = {}
        # Storages whose content is not known until the model runs.
        self._variable: set[int] = set()
        self._constant_nodes: list[Node] = []

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        thread.tracer = None
        try:
            with untraced():
                yield
        finally:
            thread.tracer = self

    def begin_block(self, user_id: str | None, ipu_id: int | None) -> None:
        if user_id is None:
            user_id = str(self.next_auto_id)
            self.next_auto_id += 1
        self.block = len(self.graph.blocks)
        self.graph.blocks.append((str(user_id), ipu_id))

    def variable(self, shape: Sequence[int], dtype: torch.dtype) -> Traced:
        """A new tensor whose data arrives at run time."""
        with untraced():
            number = self._add_value(torch.empty(shape, dtype=traced_dtype(dtype), device=shapes.META))
        self._variable.add(number)
        return self._wrap(number)

    def holds(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor is on the IPU, and not the host's."""
        return isinstance(tensor, Traced) or id(tensor) in self.state_names or CACHED in vars(tensor)

    def constant(self, host: torch.Tensor) -> Traced:
        """A copy on the IPU of what a tensor of the host holds now."""
        with untraced():
            return self.apply(aten.clone.default, "clone", [self._wrap(self._upload(host))], {})

    def _upload(self, host: torch.Tensor) -> int:
        with untraced():
            check_dense(host)
            data = host.detach().to(traced_dtype(host.dtype), copy=True).contiguous()
            earlier = self.graph.constants.get(self._uploads.get(id(host), -1))
            if earlier is None or earlier.dtype != data.dtype or not torch.equal(earlier, data):
                self._uploads[id(host)] = self._add_value(torch.empty_like(data, device=shapes.META))
                self.graph.constants[self._uploads[id(host)]] = data
        return self._uploads[id(host)]

    def number_of(self, tensor: torch.Tensor) -> int:
        if isinstance(tensor, Traced):
            if tensor.graph is not self.graph:
                raise escaped()
            return tensor.number
        if id(tensor) not in self._host_tensors:
            if id(tensor) in self.state_names:
                check_dense(tensor)
                number = self.variable(tensor.shape, tensor.dtype).number
                self.graph.state[self.state_names[id(tensor)]] = number
            else:
                number = self._upload(tensor)
            self._host_tensors[id(tensor)] = (tensor, number)  # held, so that its id is not reused
        return self._host_tensors[id(tensor)][1]

    def mark(self, name: str, tensor: torch.Tensor, *attributes: Any) -> torch.Tensor:
        """Record one of the simulator's own operations, whose result is a view of its input."""
        number = self._add_value(self._metas[self.number_of(tensor)])
        self._record(f"ipu.{name}", [tensor, *attributes], {}, [number])
        return self._wrap(number)

    def call(
        self, name: str, args: list[Any], like: Sequence[torch.Tensor], bodies: Sequence[Body] = ()
    ) -> list[torch.Tensor]:
        """Record one of the simulator's own operations, whose results are shaped as `like`."""
        results = [self.variable(tensor.shape, tensor.dtype) for tensor in like]
        self._record(f"ipu.{name}", args, {}, [result.number for result in results], bodies=bodies)
        return list(results)

    def trace_body(
        self, function: Callable[..., Any], like: Sequence[torch.Tensor]
    ) -> tuple[Body, list[torch.Tensor]]:
        inputs = [self.variable(tensor.shape, tensor.dtype) for tensor in like]
        body = Body([tensor.number for tensor in inputs], [], [])
        outer, self.nodes = self.nodes, body.nodes
        try:
            results = shapes.flatten(function(*inputs))
        finally:
            self.nodes = outer
        body.outputs = [self.number_of(result) for result in results]
        return body, results

    def is_constant(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor depends on no input, weight or random number."""
        if isinstance(tensor, Traced) and tensor.graph is not self.graph:
            return False
        return self.graph.storage(self.number_of(tensor)) not in self._variable

    def constant_value(self, tensor: torch.Tensor, wanted_by: str) -> torch.Tensor:
        """The data of a constant. Any other tensor is refused."""
        number = self.number_of(tensor)
        if not self.is_constant(tensor):
            return self.checker.lacks_data(tensor, wanted_by)
        program = Program(self.graph, self._constant_nodes, keep=[number])
        return program.run(program.new_slots())[number].to(self._metas[number].dtype)

    @property
    def location(self) -> str:
        return f"the module {self.scopes[-1]}" if self.scopes[-1] else "forward"

    def apply(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Record one of PyTorch's operations, and return results that have its shapes and types."""
        schema = op._schema
        if schema.is_mutable and in_autograd_function() and isinstance(args[0], Traced):
            self._copy_unless_shared(args[0])
        tensors = {id(self._metas[self.number_of(one)]): one for one in shapes.tensor_arguments(args, kwargs)}
        meta_args = shapes.map_arguments(args, self._as_meta)
        meta_kwargs = shapes.map_arguments(kwargs, self._as_meta)
        if any(argument.name == "device" and argument.kwarg_only for argument in schema.arguments):
            meta_kwargs["device"] = shapes.META
        variables = [self._as_meta(one) for one in tensors.values() if not self.is_constant(one)]
        try:
            result = shapes.infer(op, name, meta_args, meta_kwargs)
        except RuntimeError:  # made-up data may not suit an operation that is refused anyway
            self.checker.check_lowered(op, name, meta_args, meta_kwargs, variables)
            raise

        named = shapes.named_arguments(op, args, kwargs)
        written = [named[one.name] for one in schema.arguments if one.alias_info and one.alias_info.is_write]
        if name in NORMS and (named.get("training") or named.get("use_input_stats")):
            written += [named["running_mean"], named["running_var"]]
        written = shapes.tensor_arguments(written, {})
        writes = [self.number_of(tensor) for tensor in written]

        outputs: list[int | None] = []

        def wrap(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor) or id(leaf) in tensors:
                outputs.append(None)
                return tensors.get(id(leaf), leaf)
            number = self._add_value(leaf)
            outputs.append(number)
            return self._wrap(number)

        wrapped = shapes.map_arguments(result, wrap)
        made = [number for number in outputs if number is not None]
        if writes or made:
            random = shapes.is_random(op) or name in DROPOUTS
            self._record(f"aten.{name}.{op._overloadname}", args, kwargs, outputs, writes, random=random)
            self.checker.note_views(name, named, [one for one in made if self.graph.storage(one) != one])
            if variables or random:
                self.checker.check_lowered(op, name, meta_args, meta_kwargs, variables)
                self.checker.check_modes(name, named, written, wrapped)
        return tuple(wrapped) if isinstance(result, tuple) else wrapped

    def _copy_unless_shared(self, tensor: Traced) -> None:
        """An autograd.Function may overwrite a result that the derived backward pass still needs."""
        number = tensor.number
        shared = sum(value.storage == number for value in self.graph.values) != 1
        if not shared and self.nodes is self.graph.nodes:
            tensor.number = self.apply(aten.clone.default, "clone", [tensor], {}).number

    def _record(
        self,
        op: str,
        args: Any,
        kwargs: dict[str, Any],
        outputs: list[int | None],
        writes: Sequence[int] = (),
        *,
        random: bool = False,
        bodies: Sequence[Body] = (),
    ) -> None:
        graph = self.graph
        reads = [self.number_of(tensor) for tensor in shapes.tensor_arguments(args, kwargs)]
        reads += [value for body in bodies for value in _used_in(body)]
        if any(graph.storage(value) in graph.constants for value in writes):
            self.checker.report("changing a cached tensor in place", "Register it with register_buffer().")
        variable = any(graph.storage(value) in self._variable for value in reads)
        # A write inside a body happens any number of times, or not at all.
        uncertain = random or bool(bodies) or (bool(writes) and self.nodes is not graph.nodes)
        constant = not (variable or uncertain or op == "ipu.host_call")
        if self.block is None and not constant:
            findings.reject(
                f"No active Block for {op}: once a `with poptorch.Block(...)` has ended, "
                "every operation must be inside another.",
                self.location,
            )
        node = Node(
            op=op,
            args=shapes.map_arguments(args, self._encode),
            kwargs=shapes.map_arguments(kwargs, self._encode),
            reads=reads,
            outputs=outputs,
            writes=list(writes),
            differentiable=torch.is_grad_enabled() or in_autograd_function(),
            constant=constant,
            block=BEFORE_ANY_BLOCK if self.block is None else self.block,
            scope=self.scopes[-1],
            bodies=list(bodies),
            prefix=self._name_prefix(),
        )
        self.nodes.append(node)
        if constant:
            self._constant_nodes.append(node)
        else:
            self._variable.update(graph.storage(value) for value in node.results)

    def _name_prefix(self) -> str:
        module = self.scopes[-1] if self.options.module_namescope else ""
        return "/".join(filter(None, [*self.name_scopes, module]))

    def _as_meta(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return self._metas[self.number_of(leaf)]
        if isinstance(leaf, torch.dtype):
            return traced_dtype(leaf)
        return shapes.META if isinstance(leaf, torch.device) else leaf

    def _encode(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return {"value": self.number_of(leaf)}
        if isinstance(leaf, torch.dtype):
            return {"dtype": dtype_name(traced_dtype(leaf))}
        if isinstance(leaf, (torch.layout, torch.memory_format)):
            return {"layout": str(leaf).removeprefix("torch.")}
        if isinstance(leaf, torch.device):
            return {"device": "cpu"}
        if leaf is None or isinstance(leaf, (bool, int, float, str)):
            return leaf
        raise Error(f"An operation on the IPU cannot take a {type(leaf).__name__}.", BACK_END)

    def _add_value(self, meta: torch.Tensor) -> int:
        check_dense(meta)
        number = len(self._metas)
        self._metas.append(meta)
        storage = self._storages.setdefault(shapes.storage_of(meta), number)
        self.graph.values.append(Value(list(meta.shape), dtype_name(traced_dtype(meta.dtype)), storage))
        return number

    def _wrap(self, number: int) -> Traced:
        meta = self._metas[number]
        with torch._C.DisableTorchFunction():
            tensor = torch.Tensor._make_wrapper_subclass(
                Traced, meta.shape, strides=meta.stride(), storage_offset=0, dtype=meta.dtype, device="cpu"
            )
        tensor.graph, tensor.number = self.graph, number
        return tensor


def _used_in(body: Body) -> list[int]:
    return [*(value for node in body.nodes for value in node.reads), *body.outputs]
