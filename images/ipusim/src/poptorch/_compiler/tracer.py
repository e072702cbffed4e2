"""Records the operations of one run of `forward`.

Tensors in that run have shapes and types but no data, so a trace costs the same at any batch size.
It listens below autograd, where `linear`, `dropout` and each loss are still single operations.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from poptorch._compiler import attention, shapes
from poptorch._compiler.custom_gradients import in_autograd_function, running_functions
from poptorch._compiler.graph import BEFORE_ANY_BLOCK, Body, Graph, Node, Value, dtype_name, traced_dtype
from poptorch._compiler.traced import Traced, active, escaped, reassigned, thread
from poptorch._errors import BACK_END, Error
from poptorch._runtime.program import Program

aten = torch.ops.aten

DROPOUTS = frozenset(
    f"{kind}dropout{tail}" for kind in ("", "feature_", "alpha_", "feature_alpha_") for tail in ("", "_")
)
RECURRENT = frozenset({"lstm", "gru", "rnn_tanh", "rnn_relu"})
# These update their running statistics without saying so in their schemas.
NORMS = frozenset({"batch_norm", "instance_norm", "native_batch_norm"})
IN_PLACE_VIEWS = frozenset(
    {"detach_", "squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_"}
)


class Tracer(TorchDispatchMode):
    def __init__(self, state: dict[str, torch.Tensor], *, training: bool) -> None:
        super().__init__()
        self.graph = Graph()
        self.training = training
        self.scopes = [""]
        self.block: int | None = BEFORE_ANY_BLOCK
        self.next_auto_id = 0
        self.skipped_in_backward: set[str] = set()
        self._nodes = self.graph.nodes
        self._state_names = {id(tensor): name for name, tensor in state.items()}
        self._host_tensors: dict[int, tuple[torch.Tensor, int]] = {}
        self._metas: list[torch.Tensor] = []
        self._storages: dict[int, int] = {}
        # Storages whose content is not known until the model runs.
        self._variable: set[int] = set()
        self._constant_nodes: list[Node] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        if active():
            raise Error("A wrapped model cannot be called inside forward. Wrap only the outermost model.")
        with torch.inference_mode(False), torch.enable_grad():
            below_autograd = torch._C._AutoDispatchBelowAutograd()
            thread.tracer = self
            try:
                with self:
                    yield
            finally:
                thread.tracer = None
                del below_autograd

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        thread.tracer = None
        try:
            with _disable_current_modes():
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
        with _disable_current_modes():
            number = self._add_value(torch.empty(shape, dtype=traced_dtype(dtype), device=shapes.META))
        self._variable.add(number)
        return self._wrap(number)

    def number_of(self, tensor: torch.Tensor) -> int:
        if isinstance(tensor, Traced):
            if tensor.graph is not self.graph:
                raise escaped()
            return tensor.number
        if id(tensor) not in self._host_tensors:
            with _disable_current_modes():
                dtype = traced_dtype(tensor.dtype)
                number = self._add_value(torch.empty(tensor.shape, dtype=dtype, device=shapes.META))
                if id(tensor) in self._state_names:
                    self.graph.state[self._state_names[id(tensor)]] = number
                    self._variable.add(number)
                else:
                    self.graph.constants[number] = tensor.detach().to(dtype, copy=True).contiguous()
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
        outer, self._nodes = self._nodes, body.nodes
        try:
            results = shapes.flatten(function(*inputs))
        finally:
            self._nodes = outer
        body.outputs = [self.number_of(result) for result in results]
        return body, results

    def is_constant(self, tensor: Traced) -> bool:
        return tensor.graph is self.graph and self.graph.storage(tensor.number) not in self._variable

    def constant_value(self, tensor: torch.Tensor, wanted_by: str) -> torch.Tensor:
        """The data of a tensor that depends on no input, weight or random number."""
        number = self.number_of(tensor)
        if self.graph.storage(number) in self._variable:
            raise Error(
                f"`{wanted_by}` needs a tensor's data, but forward runs only once, to be compiled, before "
                "there is any. Python branches on tensors, .item() and shapes that depend on data cannot "
                "run on an IPU. Use torch.where, a mask or poptorch.cond, or return the tensor.",
                BACK_END,
                self.location,
            )
        program = Program(self.graph, self._constant_nodes, keep=[number])
        return program.run(program.new_slots())[number].to(self._metas[number].dtype)

    @property
    def location(self) -> str:
        return f"the module {self.scopes[-1]}" if self.scopes[-1] else "forward"

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        namespace, _, name = op._schema.name.partition("::")
        if namespace == "profiler":
            return op(*args, **kwargs)
        if namespace != "aten":
            raise Error(
                f"Unsupported op {namespace}::{name}: it has no IPU version.", BACK_END, self.location
            )
        self.skipped_in_backward.update(running_functions())
        if name == "_has_compatible_shallow_copy_type":
            return self._allow_data_assignment(*args)
        if name == "lift_fresh":
            return self._apply(aten.clone.default, "clone", args, {})
        if name in ("to", "type_as", "_to_copy"):
            return self._cast(name, args, kwargs)
        if name == "scaled_dot_product_attention":
            return attention.decompose(self._trace_step, *args, **kwargs)
        if name in IN_PLACE_VIEWS:
            return self._view_in_place(op, name, args)
        if shapes.needs_data(op, name, args, kwargs):
            return self._fold(op, name, args, kwargs)
        if not self.training and name in DROPOUTS:
            return args[0]
        if not self.training and name in RECURRENT:
            position = [argument.name for argument in op._schema.arguments].index("dropout")
            args = [*args[:position], 0.0, *args[position + 1 :]]
        return self._apply(op, name, args, kwargs)

    def _trace_step(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        return self.__torch_dispatch__(op, (), args, kwargs)

    def _allow_data_assignment(self, target: torch.Tensor, source: torch.Tensor) -> bool:
        """Asked before `target.data = source`. A host tensor left with no data would crash the process."""
        if isinstance(target, Traced) or not isinstance(source, Traced):
            return True
        raise reassigned(f"{self._state_names.get(id(target), 'a host tensor')}.data")

    def _cast(self, name: str, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
        source = args[0]
        targets = [getattr(item, "dtype", item) for item in (*args[1:], *kwargs.values())]
        dtype = traced_dtype(next((item for item in targets if isinstance(item, torch.dtype)), source.dtype))
        flags = [item for item in args[1:] if isinstance(item, bool)]
        copy = name == "_to_copy" or kwargs.get("copy") or flags[1:] == [True]
        if dtype == source.dtype and not copy:
            return source
        return self._apply(aten._to_copy.default, "_to_copy", [source], {"dtype": dtype})

    def _view_in_place(self, op: Any, name: str, args: Any) -> torch.Tensor:
        tensor = args[0]
        if not isinstance(tensor, Traced):
            raise Error(
                f"{name} would reshape a parameter or buffer. Use {name[:-1]}.", BACK_END, self.location
            )
        overload = "int" if name == "transpose_" else op._overloadname
        view = self._apply(getattr(getattr(aten, name[:-1]), overload), name[:-1], args, {})
        tensor.number = view.number
        if name != "detach_":
            torch.Tensor.data.__set__(tensor, view)
        return tensor

    def _fold(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        wanted_by = {"is_nonzero": "if tensor:", "index": "tensor[mask]"}.get(name, name)

        def known(leaf: Any) -> Any:
            return self.constant_value(leaf, wanted_by) if isinstance(leaf, torch.Tensor) else leaf

        return op(*shapes.map_arguments(args, known), **shapes.map_arguments(kwargs, known))

    def _apply(self, op: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        schema = op._schema
        if schema.is_mutable and in_autograd_function() and isinstance(args[0], Traced):
            self._copy_unless_shared(args[0])
        tensors = {id(self._metas[self.number_of(one)]): one for one in shapes.tensor_arguments(args, kwargs)}
        meta_kwargs = shapes.map_arguments(kwargs, self._as_meta)
        if any(argument.name == "device" and argument.kwarg_only for argument in schema.arguments):
            meta_kwargs["device"] = shapes.META
        result = shapes.infer(op, name, shapes.map_arguments(args, self._as_meta), meta_kwargs)

        named = {**dict(zip((argument.name for argument in schema.arguments), args)), **kwargs}
        written = [
            named.get(one.name) for one in schema.arguments if one.alias_info and one.alias_info.is_write
        ]
        if name in NORMS and (named.get("training") or named.get("use_input_stats")):
            written += [named["running_mean"], named["running_var"]]
        writes = [self.number_of(tensor) for tensor in shapes.tensor_arguments(written, {})]

        outputs: list[int | None] = []

        def wrap(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor) or id(leaf) in tensors:
                outputs.append(None)
                return tensors.get(id(leaf), leaf)
            number = self._add_value(leaf)
            outputs.append(number)
            return self._wrap(number)

        wrapped = shapes.map_arguments(result, wrap)
        if writes or any(number is not None for number in outputs):
            random = torch.Tag.nondeterministic_seeded in op.tags or name in DROPOUTS
            self._record(f"aten.{name}.{op._overloadname}", args, kwargs, outputs, writes, random=random)
        return tuple(wrapped) if isinstance(result, tuple) else wrapped

    def _copy_unless_shared(self, tensor: Traced) -> None:
        """An autograd.Function may overwrite a result that the derived backward pass still needs."""
        number = tensor.number
        shared = sum(value.storage == number for value in self.graph.values) != 1
        if not shared and self._nodes is self.graph.nodes:
            tensor.number = self._apply(aten.clone.default, "clone", [tensor], {}).number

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
            raise Error(
                "forward changes a tensor of the host in place, which the IPU cannot do. "
                "Register it with register_buffer().",
                BACK_END,
                self.location,
            )
        variable = any(graph.storage(value) in self._variable for value in reads)
        # A write inside a body happens any number of times, or not at all.
        uncertain = random or bool(bodies) or (bool(writes) and self._nodes is not graph.nodes)
        constant = not (variable or uncertain or op == "ipu.host_call")
        if self.block is None and not constant:
            raise Error(
                f"No active Block for {op}: once a `with poptorch.Block(...)` has ended, "
                "every operation must be inside another.",
                BACK_END,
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
        )
        self._nodes.append(node)
        if constant:
            self._constant_nodes.append(node)
        else:
            self._variable.update(graph.storage(value) for value in node.results)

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
        raise Error(f"An operation on the IPU cannot take a {type(leaf).__name__}.", BACK_END, self.location)

    def _add_value(self, meta: torch.Tensor) -> int:
        number = len(self._metas)
        self._metas.append(meta)
        storage = self._storages.setdefault(meta.untyped_storage()._cdata, number)
        self.graph.values.append(Value(list(meta.shape), dtype_name(traced_dtype(meta.dtype)), storage))
        return number

    def _wrap(self, number: int) -> Traced:
        meta = self._metas[number]
        tensor = torch.Tensor._make_wrapper_subclass(
            Traced, meta.shape, strides=meta.stride(), storage_offset=0, dtype=meta.dtype, device="cpu"
        )
        tensor.graph, tensor.number = self.graph, number
        return tensor


def _used_in(body: Body) -> list[int]:
    return [*(value for node in body.nodes for value in node.reads), *body.outputs]
