"""What inference and training share: an ONNX model on a device, and the loop of one step."""

from __future__ import annotations

import abc
import copy
import os
import time
from typing import Any

from ipusim import devices, memory, profiles, schedules
from ipusim.profiles.counts import Profile, Transfer
from popart import _builder, _placement
from popart._data_flow import DataFlow, PyStepIO, PyStepIOCallback
from popart._devices import DeviceInfo
from popart._errors import Partial, needed, popart_exception, translated
from popart._options import SessionOptions
from popart._profile import Counter, Training
from popart._tensors import InputShapeInfo, TensorInfo, infos_of
from popart._weights import HostWeights, PyWeightsIO


class Session(Partial, abc.ABC):
    def __init__(
        self,
        model: Any,
        flow: DataFlow,
        device: DeviceInfo,
        shapes: InputShapeInfo | None,
        options: SessionOptions | None,
        name: str,
    ) -> None:
        if not isinstance(device, DeviceInfo):
            raise popart_exception(f"deviceInfo is {device!r}. Get a device from popart.DeviceManager().")
        self._flow, self._device, self._name = flow, device, name
        self._options = copy.copy(options or SessionOptions())
        self._replicas = self._options._count("replicatedGraphCount", "enableReplicatedGraphs")
        self._accumulation = self._options._count("accumulationFactor", "enableGradientAccumulation")
        self._prepared, self._last_ran = False, 0.0

        self._model = _builder.load(model)
        # Before this version, every weight had to be listed as an input too.
        self._model.ir_version = max(self._model.ir_version, 4)
        graph = self._model.graph
        self._host = HostWeights(graph)
        self._as_given = _without_weights(self._model)
        marks = _placement.take_marks(graph)
        _fix_inputs(graph, shapes or InputShapeInfo())
        self._infos = infos_of(self._model)
        self._inputs = [one.name for one in graph.input]
        for one in self._inputs:
            if one not in self._infos:
                raise popart_exception(
                    f"The shape of the input {one} is not fixed. Give it in InputShapeInfo."
                )
        ipus = max(device.numIpus // self._replicas, 1)
        self._placement = _placement.place(graph, marks, self._infos, self._options, ipus)
        wanted = (max(self._placement.stage_ipus) + 1) * self._replicas
        if wanted > device.numIpus:
            raise popart_exception(
                f"The model needs {wanted} IPUs, and the device has {device.numIpus}. Acquire more."
            )

    def _count(self, training: Training | None) -> None:
        """Work out the anchors' sizes and the profile, once a subclass knows its tensors."""
        batches, accumulation, replicas = self._flow.batchesPerStep(), self._accumulation, self._replicas
        self._leading = {
            name: [size for size in (*kind._returned(batches, accumulation), replicas) if size > 1]
            for name, kind in self._flow._anchors.items()
        }
        self._counts = {name: int(needed("numpy").prod(sizes)) for name, sizes in self._leading.items()}
        transfers = [(name, True, batches * accumulation * replicas) for name in self._inputs]
        transfers += [(name, False, count) for name, count in self._counts.items()]
        schedule, counter = (
            self._schedule(bool(training)),
            Counter(self._model.graph, self._infos, self._placement),
        )
        self._profile = Profile(
            model=self._model.graph.name,
            framework="PopART",
            replicas=replicas,
            batching=f"{batches * accumulation} batch(es) on each replica",
            memory=counter.estimate(schedule, training),
            stage_ipus=self._placement.stage_ipus,
            schedule=schedule,
            operations=counter.operations(),
            transfers=[
                Transfer(name, to_ipu, (info := self.getInfo(name)).shape(), info._on_ipu, info._bytes, count)
                for name, to_ipu, count in transfers
            ],
        )
        self._model.graph.ClearField("initializer")  # the host's weights have them

    def _schedule(self, training: bool) -> schedules.Schedule:
        stages, pipelined = len(self._placement.stage_ipus), self._options.enablePipelining
        name, depth = "batchesPerStep", self._flow.batchesPerStep()
        if self._options.enableGradientAccumulation:
            name, depth = "accumulationFactor", self._accumulation
        least = 2 * stages - 1 if training else stages
        if pipelined and depth < least:
            raise popart_exception(
                f"{name} is {depth}, and {stages} pipeline stages need at least {least}. Raise it."
            )
        return schedules.Schedule(
            schedules.GROUPED if pipelined else schedules.SEQUENTIAL, stages, depth, training
        )

    @property
    def _memory_estimate(self) -> memory.Estimate:
        return self._profile.memory

    def getInfo(self, tensorId: str) -> TensorInfo:
        if tensorId not in self._infos:
            raise popart_exception(f"The model has no tensor {tensorId!r} of a fixed shape. Check the name.")
        return self._infos[tensorId]

    def initAnchorArrays(self) -> dict[str, Any]:
        return {
            name: needed("numpy").zeros([*leading, *self._infos[name].shape()], self._infos[name]._on_ipu)
            for name, leading in self._leading.items()
        }

    # The device

    def prepareDevice(self) -> None:
        with translated():
            profiles.write_if_asked(self._name, lambda: self._profile)
            if self._device._on_hardware:
                memory.check(self._profile.memory)
        self._compile()
        self._attach()
        self._prepared = True

    def _attach(self) -> None:
        self._device.attach()
        if self._device._lease:
            used = [usage.total for usage in self._profile.memory.ipus] * self._replicas
            self._device._lease.describe(f"the PopART session {self._name}", used)
        self._device._loaded = self._profile

    def _check_prepared(self) -> None:
        if not self._prepared:
            raise popart_exception("The session is not compiled. Call prepareDevice() first.")

    def _check_attached(self) -> None:
        lease = self._device._lease
        if lease and lease.reset_at is not None:
            self._device.detach()
            if lease.reset_at - self._last_ran < devices.BUSY_SECONDS:
                raise popart_exception(
                    "gc-reset freed this session's IPUs. It attaches again on its next run."
                )
        if not self._device.isAttached or self._device._loaded is not self._profile:
            self._attach()

    # Weights

    def readWeights(self, weightsIo: PyWeightsIO) -> None:
        """Fill the arrays from the host's weights, which weightsToHost() refreshes."""
        self._host.read_into(weightsIo)

    def writeWeights(self, weightsIo: PyWeightsIO) -> None:
        """Change the host's weights, which weightsFromHost() sends to the device."""
        self._check_variable("writeWeights")
        self._host.write(weightsIo._arrays)

    def resetHostWeights(
        self, modelProtoOrFilename: Any, ignoreWeightsInModelWithoutCorrespondingHostWeight: bool = False
    ) -> None:
        self._check_variable("resetHostWeights")
        graph = _builder.load(modelProtoOrFilename).graph
        self._host.reset(graph, ignore_others=ignoreWeightsInModelWithoutCorrespondingHostWeight)

    def modelToHost(self, filename: str | os.PathLike[str]) -> None:
        """Save the model as it was given, with the device's weights."""
        self.weightsToHost()
        model = copy.deepcopy(self._as_given)
        self._host.store_in(model.graph)
        _builder.save(model, filename)

    def _check_variable(self, method: str) -> None:
        """Refuse to change weights that are compiled in as constants."""
        return

    @abc.abstractmethod
    def weightsFromHost(self) -> None: ...

    @abc.abstractmethod
    def weightsToHost(self) -> None: ...

    # Running

    @abc.abstractmethod
    def _compile(self) -> None: ...

    @abc.abstractmethod
    def _compute(self, inputs: dict[str, Any], position: int) -> list[Any]:
        """The anchors of the step's micro-batch at `position`, where replicas take turns."""

    def run(self, stepio: PyStepIO | PyStepIOCallback, debugName: str = "") -> None:
        self._check_prepared()
        batches, accumulation, replicas = self._flow.batchesPerStep(), self._accumulation, self._replicas
        infos, total = self._infos, batches * accumulation * replicas
        sums: dict[tuple[str, int], Any] = {}
        written = dict.fromkeys(self._counts, 0)
        for position in range(total):
            self._check_attached()
            micro_batch, replica = divmod(position, replicas)
            inputs = {
                name: stepio._read(name, infos[name], position, total).astype(
                    infos[name].data_type_lcase(), copy=False
                )
                for name in self._inputs
            }
            for (name, kind), result in zip(self._flow._anchors.items(), self._compute(inputs, position)):
                if kind._kind == "SUM":
                    result = sums[name, replica] = sums.get((name, replica), 0) + result
                if kind._returns(micro_batch, batches, accumulation):
                    stepio._write(name, infos[name], written[name], self._counts[name], result)
                    written[name] += 1
            self._last_ran = time.monotonic()


def _without_weights(model: Any) -> Any:
    bare = copy.deepcopy(model)
    bare.graph.ClearField("initializer")
    return copy.deepcopy(bare)  # protobuf frees a message's memory only as a whole


def _fix_inputs(graph: Any, shapes: InputShapeInfo) -> None:
    """Leave only the inputs that are fed, with the shapes given, and no shapes that could disagree."""
    weights = {one.name for one in graph.initializer}
    fed = {one.name: one for one in graph.input if one.name not in weights}
    for name, info in shapes._infos.items():
        if name not in fed:
            raise popart_exception(f"InputShapeInfo names {name!r}, but the model's inputs are {list(fed)}.")
        fed[name] = info._value_info(name)
    for field in ("input", "output", "value_info"):
        graph.ClearField(field)
    graph.input.extend(fed.values())
