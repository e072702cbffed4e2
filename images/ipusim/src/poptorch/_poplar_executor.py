"""PoplarExecutor: a wrapped model, through compiling, attaching, running, detaching and destruction."""

from __future__ import annotations

import datetime
import time
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
from torch import nn

from ipusim import memory
from ipusim.devices import BUSY_SECONDS, Lease
from poptorch import optim
from poptorch._compiler import placement
from poptorch._compiler.compilation import compile_model
from poptorch._compiler.executable import Executable
from poptorch._compiler.hooks import compile_hooks
from poptorch._compiler.tracing import named_state
from poptorch._errors import Error, RecoverableError, refuse, require, translated
from poptorch._optimizers.config import OptimizerConfig, kind_of
from poptorch._optimizers.link import OptimizerLink
from poptorch._runtime import exports, hardware, lazy_refresh, wrapped_model
from poptorch._runtime.session import Session
from poptorch._runtime.weight_sync import WeightSync, outdate_inference_models
from poptorch.enums import ConnectionType
from poptorch.options import Options

_executors: weakref.WeakSet[PoplarExecutor] = weakref.WeakSet()


class PoplarExecutor:
    """Made by trainingModel and inferenceModel. Attributes that it lacks are the model's."""

    _user_model: nn.Module
    _owns_training: bool

    def __init__(
        self, model: nn.Module, options: Options | None, training: bool, optimizer: Any = None
    ) -> None:
        if isinstance(model, PoplarExecutor):
            model = model._user_model
        require(
            isinstance(model, nn.Module), f"The model must be a torch.nn.Module, not {type(model).__name__}."
        )
        options = Options() if options is None else options
        require(
            isinstance(options, Options), f"options must be poptorch.Options, not {type(options).__name__}."
        )
        if training:
            if any(other._owns_training and other._user_model is model for other in _executors):
                raise RuntimeError(
                    "This model has already been wrapped by trainingModel. "
                    "Call model.destroy(), or destroy() on that wrapper, first."
                )
            optimizer = optim.SGD(model.parameters(), lr=0.01) if optimizer is None else optimizer
            kind_of(optimizer)
            wrapped_model.give_destroy(model, _destroy_training_model)
        elif options.Training.gradient_accumulation != 1:
            raise Error(
                "gradientAccumulation must be 1 for inference, not "
                f"{options.Training.gradient_accumulation}. "
                "Give the inference model its own Options, or a clone()."
            )
        self._user_model = model
        self._options = options._snapshot()
        self._training = self._owns_training = training
        self._shallow_copy = wrapped_model.ShallowCopy(model)
        self._link = OptimizerLink(model, optimizer, relaxed=options.relax_optimizer_checks)
        self._sync = WeightSync(training=training)
        weakref.finalize(self, self._sync.host.refresh).atexit = False
        self._forget_executable()
        _executors.add(self)

    def _forget_executable(self) -> None:
        self._session: Session | None = None
        self._lease: Lease | None = None
        self._attached = False
        self._last_ran = 0.0
        self._ipus = 0
        self._compilation_time = datetime.timedelta()
        self._executable_inputs: SimpleNamespace | None = None
        self._link.disconnect()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_user_model" not in vars(self):
            raise AttributeError(name)
        return getattr(self._user_model, name)

    def __repr__(self) -> str:
        return f"PoplarExecutor({self._user_model!r})"

    def __reduce__(self) -> NoReturn:
        raise Error("A wrapped model cannot be pickled or copied. Save its state_dict(), or use save().")

    @property
    def model(self) -> nn.Module:
        return self._user_model

    @property
    def options(self) -> Options:
        return self._options

    def train(self, mode: bool = True) -> PoplarExecutor:
        """Set the mode of the model and of this wrapper. It counts only before compiling."""
        self._user_model.train(mode)
        self._shallow_copy.attributes["training"] = mode
        return self

    def eval(self) -> PoplarExecutor:
        return self.train(False)

    @property
    def _memory_estimate(self) -> memory.Estimate | None:
        return self._session.executable.memory if self._session else None

    @property
    def _executable(self) -> Executable | None:
        """Lightning and Graphcore's vision applications read this in place of isCompiled()."""
        return self._session.executable if self._session else None

    def _compiled(self) -> Session:
        if self._session is None:
            raise Error(
                "The model has not been compiled or has been destroyed. Call it, or compile(), first."
            )
        return self._session

    # Compiling

    def isCompiled(self) -> bool:
        return self._session is not None

    def compile(self, *args: Any, **kwargs: Any) -> None:
        if self._session is not None:
            self._checked_inputs(args, kwargs)
            return
        self._compile(args, kwargs)
        self._attach_if_always()

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        started = time.monotonic()
        lazy_refresh.refresh_all()  # the trace may read another model's weights, and cannot notice that
        config = self._link.config() if self._training else None
        with compile_hooks(), self._shallow_copy.in_place_of_the_model(), translated():
            executable = compile_model(self._user_model, self._options, config, args, kwargs)
        self._load(executable, config)
        self._compilation_time = datetime.timedelta(seconds=time.monotonic() - started)
        self._executable_inputs = SimpleNamespace(args=list(executable.signature.bind(args, kwargs).values()))

    def _load(self, executable: Executable, config: OptimizerConfig | None) -> None:
        offline = (
            hardware.uses_ipu_model(self._options) or self._options.connection_type == ConnectionType.Never
        )
        self._ipus = placement.ipus_to_reserve(executable.stages, self._options, on_hardware=not offline)
        config = config and config.restricted_to(set(executable.trained))
        self._session = Session(self._user_model, executable, self._options, config)
        self._owns_training = self._training
        self._link.connect(self._session)

    def _attach_if_always(self) -> None:
        only_compiled = not self._compiled().executable.memory.fits and memory.may_compile_without_fitting()
        if self._options.connection_type == ConnectionType.Always and not only_compiled:
            try:
                self.attachToDevice()
            except Error:
                self._drop_executable()
                raise

    def compilationTime(self) -> datetime.timedelta:
        """How long the simulator took, which says nothing of the SDK."""
        self._compiled()
        return self._compilation_time

    def compileAndExport(self, filename: str, *args: Any, export_model: bool = True, **kwargs: Any) -> None:
        if self._session is None:
            self._compile(args, kwargs)
        self.save(filename, export_model)

    def save(self, filename: str, export_model: bool = True, save_rng_state: bool = True) -> None:
        model = self._user_model if export_model else None
        exports.write(Path(filename), self._compiled(), self._options, model, save_rng_state)

    def loadExecutable(self, filename: str) -> None:
        with translated():
            self._load_export(exports.read(Path(filename)))

    def _load_export(self, export: exports.Export) -> None:
        config = self._link.config() if self._training else None
        export.check_matches(self._options, training=self._training)
        if config and export.optimizer:
            config = export.optimizer.updated_to(config)
        self._drop_executable()
        self._load(export.executable, config)
        if export.rng_state is not None:
            self._compiled().rng_state = export.rng_state
        self._attach_if_always()

    # The device

    def isAttachedToDevice(self) -> bool:
        return self._attached and (self._lease is None or self._lease.held)

    def attachToDevice(self) -> None:
        session = self._compiled()
        if self.isAttachedToDevice():
            raise Error("Device is already attached. isAttachedToDevice() tells whether it is.")
        if self._options.connection_type == ConnectionType.Never:
            raise Error(
                "This model was compiled for an offline target (ConnectionType.Never), and cannot run. "
                "Export it with compileAndExport(), or use another connection type."
            )
        lease = None
        if not hardware.uses_ipu_model(self._options):
            kind = "training" if self._training else "inference"
            name = f"the {kind} model {self._options.model_name or type(self._user_model).__name__}"
            with translated():
                memory.check(session.executable.memory)
                lease = hardware.attach(self._ipus, self._options, name, session.executable.memory)
        if not self._attached:  # after gc-reset the device's weights are still here
            try:
                self._sync.to_device(session.weights)
            except BaseException:
                if lease:
                    lease.release()
                raise
        self._lease, self._attached = lease, True

    def detachFromDevice(self) -> None:
        session = self._compiled()
        if not self._attached:
            raise Error("Device is not attached. isAttachedToDevice() tells whether it is.")
        self._sync.host.refresh()
        if self._lease:
            self._lease.release()
        self._lease, self._attached = None, False
        session.weights.free()

    def destroy(self) -> None:
        """Free the IPUs and drop the executable. The model keeps its trained weights."""
        self._drop_executable()
        self._owns_training = False

    def _drop_executable(self) -> None:
        if self._attached:
            self.detachFromDevice()
        self._forget_executable()

    def _check_not_reset(self) -> None:
        if self._lease and self._lease.reset_at is not None:
            self._lease.reset_at = None
            raise RecoverableError(
                "gc-reset freed this model's IPUs while it was running. It has the weights of its last "
                "finished update, and attaches again on its next call.",
                "poplar_recoverable_runtime_error",
            )

    # Weights

    def copyWeightsToDevice(self) -> None:
        """Send the host's weights. Unless they have been read since training, that undoes it."""
        session = self._compiled()
        self._sync.discard_unread_training()
        if self._attached:  # otherwise attaching will
            self._sync.to_device(session.weights)

    def copyWeightsToHost(self) -> None:
        session = self._compiled()
        if self._attached:
            self._sync.to_host(session.weights)

    def copyWeightsToHostIfNeeded(self) -> bool:
        """Refresh the host's weights if training has changed them, and say whether it had."""
        needed = self._sync.host.is_due
        self._sync.host.refresh()
        return needed

    def copyNamedBuffersToDevice(self) -> None:
        session = self._compiled()
        if not self._options.updatable_named_buffers:
            raise Error(
                "No buffer is updatable. Name them with Options.updatableNamedBuffers() before compiling."
            )
        if self._attached:
            used = session.executable.graph.state
            session.weights.copy_to_device(
                name for name in self._options.updatable_named_buffers if name in used
            )

    def load_state_dict(self, state_dict: dict[str, torch.Tensor], strict: bool = True) -> Any:
        result = self._user_model.load_state_dict(state_dict, strict)
        if self._attached:
            self._sync.to_device(self._compiled().weights)
        if self._training:
            outdate_inference_models(named_state(self._user_model).values())
        return result

    def setOptimizer(self, optimizer: torch.optim.Optimizer) -> None:
        """Copy an optimizer's settings, such as a scheduler's new rate, to the device."""
        if not self._training:
            raise Error("setOptimizer is for training models, and this one is for inference.")
        with lazy_refresh.unnoticed():
            self._link.set_optimizer(optimizer)

    # Running

    def _checked_inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        session = self._compiled()
        signature = session.executable.signature
        named = signature.bind(args, kwargs)
        session.batching.check(named, session.executable.micro_batch)
        signature.check(
            named, f"One call takes {session.batching.spell_out(session.executable.micro_batch)}."
        )
        return signature.tensors(named)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._session is None:
            self.compile(*args, **kwargs)
        session = self._compiled()
        inputs = self._checked_inputs(args, kwargs)
        if not self.isAttachedToDevice():
            if self._lease and self._lease.reset_at and self._lease.reset_at - self._last_ran < BUSY_SECONDS:
                self._check_not_reset()
            self.attachToDevice()
        if self._sync.device_is_stale:
            self._sync.to_device(session.weights)
        if self._training:
            self._link.before_call()
            session.weights.page_out_host_copy()
        try:
            return session.run(inputs, self._check_not_reset)
        finally:
            if self._training:
                self._sync.after_training(self._user_model, session.weights)
            self._last_ran = time.monotonic()

    @property
    def rng_state(self) -> list[int]:
        return self._compiled().rng_state.tolist()

    @rng_state.setter
    def rng_state(self, state: list[int]) -> None:
        session = self._compiled()
        require(len(state) == len(session.rng_state), "rng_state takes a value that was read from rng_state.")
        session.rng_state = torch.tensor(state, dtype=torch.uint8)

    def getTensorNames(self) -> list[str]:
        return self._compiled().executable.tensor_names()

    def getAnchoredTensor(self, short_name: str) -> torch.Tensor:
        anchored = self._compiled().anchored
        if short_name not in anchored:
            raise Error(
                f"There is no anchored {short_name!r}. Name it with "
                "Options.anchorTensor, then call the model."
            )
        return anchored[short_name]

    def _no_timing(self) -> NoReturn:
        refuse("IPU timing", "cycle counts and latencies would be invented. Measure them on hardware.")

    cycleCount = getPerfCounters = getLatency = _no_timing
    getComputeLatency = getHostIpuLatency = getIpuHostLatency = _no_timing


def _destroy_training_model(model: nn.Module) -> None:
    for executor in list(_executors):
        if executor._owns_training and executor._user_model is model:
            executor.destroy()
