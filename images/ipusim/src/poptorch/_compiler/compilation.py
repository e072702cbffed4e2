"""From a model and its first inputs to an executable, by way of the cache."""

from __future__ import annotations

import difflib
import sys
from dataclasses import asdict
from typing import Any

from torch import nn
from tqdm import tqdm

from ipusim import instances, memory, profiles
from ipusim.executables import CacheEntry
from poptorch._arguments.batching import Batching
from poptorch._arguments.signature import Signature
from poptorch._arguments.structures import has_custom_type
from poptorch._compiler import placement
from poptorch._compiler.executable import Executable
from poptorch._compiler.graph import Graph, walk
from poptorch._compiler.loss import find_loss
from poptorch._compiler.memory import Estimator
from poptorch._compiler.profile import profile_of
from poptorch._compiler.tracer import NORMS
from poptorch._compiler.tracing import trace
from poptorch._errors import PYTHON, Error, refuse
from poptorch._logging import advise, logger
from poptorch._optimizers.config import OptimizerConfig
from poptorch._refusals import findings
from poptorch._refusals.modules import check_modules
from poptorch._runtime import hardware
from poptorch.options import Options

# Options that say where and how visibly a model runs, and are no part of its executable.
RUN_TIME_OPTIONS = frozenset(
    {"cache_path", "connection_type", "ipu_id", "ipu_version", "log_dir", "model_name", "random_seed"}
    | {"profile_dir", "show_compilation_progress_bar", "use_model"}
)


def compiled_options(options: Options) -> dict[str, Any]:
    found = {name: value for name, value in options._describe().items() if name not in RUN_TIME_OPTIONS}
    # Optimum puts a new temporary file's name in PopART's options each time.
    found["_Popart"]["options"].pop("saveInitializersToFile", None)
    found["available_memory_proportion"] = {str(k): v for k, v in options.available_memory_proportion.items()}
    return found


def compile_model(
    model: nn.Module,
    options: Options,
    optimizer: OptimizerConfig | None,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Executable:
    instance = instances.current()
    if optimizer and options.Distributed.numProcesses not in (1, instance and instance.count):
        refuse("Training in several processes without poprun", "use popdist.poptorch.Options under poprun.")
    check_modules(model)
    signature = Signature.of(model.forward, args, kwargs)
    Batching.of(options).check(signature.bind(args, kwargs), None)
    graph, layout, outputs = trace(model, signature, args, kwargs, options, training=optimizer is not None)
    optimizer = optimizer and optimizer.restricted_to(graph.state)
    trained = optimizer.names if optimizer else []
    example = outputs if has_custom_type(layout) else None
    executable = Executable(graph, signature, layout, trained, None, [], memory.Estimate([]), example)

    entry = _cache_entry(executable, options, optimizer)
    cached = entry and entry.load()
    if entry and cached:
        if options.show_compilation_progress_bar:
            print(f"Graph compilation: loaded from the cache, {entry.path}", file=sys.stderr)
        executable = Executable.restore(cached.document, iter(cached.arrays))
        executable.output_example = example
        executable.graph.host_functions = graph.host_functions
        _write_profile(model, executable, options, optimizer)
        return executable

    with tqdm(desc="Graph compilation", total=100, disable=not options.show_compilation_progress_bar) as bar:
        if optimizer:
            with findings.rejecting():
                executable.loss = find_loss(graph)
            if not trained:
                advise("There is nothing to train: forward uses none of the optimizer's parameters.")
        _check_buffers(graph, model, options)
        _check_outputs(executable, options)
        _check_prints(graph)
        bar.update(40)
        executable.stages = placement.place(graph, options.execution_strategy)
        placement.check_stages(graph, executable.stages, options, trained)
        placement.check_pipeline_length(executable.stages, options, training=optimizer is not None)
        bar.update(20)
        estimator = Estimator(graph, executable.stages, options, optimizer)
        executable.memory = estimator.estimate()
        _write_profile(model, executable, options, optimizer)
        if not (hardware.uses_ipu_model(options) or memory.may_compile_without_fitting()):
            with findings.rejecting():
                memory.check(executable.memory, lambda: estimator.alternatives(executable.micro_batch))
        bar.update(40)
    logger.info(executable.memory)
    if entry and executable.memory.fits:
        try:
            entry.store(executable.archive())
        except OSError as error:
            advise(f"The executable could not be cached in {entry.path.parent}: {error.strerror}.")
    return executable


def _write_profile(
    model: nn.Module, executable: Executable, options: Options, optimizer: OptimizerConfig | None
) -> None:
    def count() -> profiles.Profile:
        estimator = Estimator(executable.graph, executable.stages, options, optimizer)
        return profile_of(options.model_name or type(model).__name__, executable, estimator)

    if options.Distributed.processId == 0:  # the other instances have the same graph
        name = options.model_name or ("training" if optimizer else "inference")
        profiles.write_if_asked(name, count, options.profile_dir)


def _cache_entry(
    traced: Executable, options: Options, optimizer: OptimizerConfig | None
) -> CacheEntry | None:
    if options.cache_path is None or findings.collecting():
        return None
    if hardware.uses_ipu_model(options):
        logger.warning("The executable cache is ignored on the IPU Model.")
        return None
    source = traced.archive()
    source.document["options"] = compiled_options(options)
    if optimizer:
        state = [optimizer.stored_state_types(name) for name in optimizer.names]
        source.document["optimizer"] = [asdict(optimizer.constant_part()), state]
    return CacheEntry(options.cache_path, source)


def _check_buffers(graph: Graph, model: nn.Module, options: Options) -> None:
    buffers = dict(model.named_buffers())
    for name in options.updatable_named_buffers:
        if name not in buffers:
            message = f"updatableNamedBuffers names {name!r}, but the model's buffers are {list(buffers)}."
            findings.reject(message, kind=PYTHON)
    if options.replication_factor == 1 or not options.broadcast_buffers:
        return
    written = {graph.storage(v) for node in walk(graph.nodes) if node.name not in NORMS for v in node.writes}
    for name, value in graph.state.items():
        if value in written and not name.endswith("num_batches_tracked"):
            findings.reject(
                f"forward updates {name} in place, and PopTorch does not support broadcasting buffers "
                "between replicas. Call broadcastBuffers(False) to give each replica its own."
            )


def _check_outputs(executable: Executable, options: Options) -> None:
    batching = Batching.of(options)
    with findings.rejecting():
        batching.check_period(options.output_mode, options.output_return_period)
    for name, mode, period in options.anchored_tensors.values():
        batching.check_period(mode, period)
        known = executable.tensor_names()
        if executable.current_name(name) not in known:
            nearest = ", ".join(difflib.get_close_matches(name, known, cutoff=0))
            raise Error(
                f"Cannot anchor {name!r}: the graph has no such tensor. The nearest names are {nearest}. "
                "getTensorNames() lists them all.",
                "popart_exception",
            )


def _check_prints(graph: Graph) -> None:
    nodes = list(walk(graph.nodes))
    used = {*graph.outputs, *(value for node in nodes for value in node.reads)}
    for node in nodes:
        if node.op == "ipu.print" and used.isdisjoint(node.results):
            findings.doubt(
                "The SDK may not run an ipu_print_tensor whose result is unused, though it prints here. "
                "Write x = poptorch.ipu_print_tensor(x).",
                node.location,
            )
