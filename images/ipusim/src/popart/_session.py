"""InferenceSession: an ONNX model on a device."""

from __future__ import annotations

import os
import time
from typing import Any

from ipusim import devices, memory, profiles
from popart import _builder
from popart._data_flow import DataFlow, PyStepIO, PyStepIOCallback
from popart._devices import DeviceInfo
from popart._enums import VirtualGraphMode
from popart._errors import Partial, needed, popart_exception, refuse, translated
from popart._options import SessionOptions
from popart._profile import profile_of
from popart._tensors import InputShapeInfo, TensorInfo, infos_of


class TrainingSession:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        refuse("popart.TrainingSession", "Train with PopTorch, and export the model to ONNX for inference.")


class InferenceSession(Partial):
    def __init__(
        self,
        fnModel: Any,
        dataFlow: DataFlow,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        *,
        userOptions: SessionOptions | None = None,
        name: str = "inference",
    ) -> None:
        if not isinstance(deviceInfo, DeviceInfo):
            raise popart_exception(f"deviceInfo is {deviceInfo!r}. Get a device from popart.DeviceManager().")
        options = userOptions or SessionOptions()
        if options.replicatedGraphCount != 1 and not options.enableReplicatedGraphs:
            raise popart_exception("replicatedGraphCount needs enableReplicatedGraphs = True.")
        self._flow, self._device, self._name = dataFlow, deviceInfo, name
        self._replicas = options.replicatedGraphCount
        self._model = _builder.load(fnModel)
        # Before this version, every weight had to be listed as an input too.
        self._model.ir_version = max(self._model.ir_version, 4)
        self._runtime: Any = None
        self._last_ran = 0.0
        graph, batches = self._model.graph, dataFlow.batchesPerStep()
        ipus = _take_placement(graph, manual=options.virtualGraphMode == VirtualGraphMode.Manual)
        _fix_inputs(graph, inputShapeInfo or InputShapeInfo())
        self._infos = infos_of(self._model)
        self._inputs = [one.name for one in graph.input]
        for one in self._inputs:
            if one not in self._infos:
                raise popart_exception(
                    f"The shape of the input {one} is not fixed. Give it in InputShapeInfo."
                )
        graph.output.extend(self.getInfo(anchor)._value_info(anchor) for anchor in dataFlow.anchors())
        self._counts = {
            anchor: batches // kind._every(batches) * self._replicas
            for anchor, kind in dataFlow._anchors.items()
        }
        self._profile = profile_of(graph, self._infos, ipus, self._counts, batches, self._replicas)
        wanted = len(self._profile.memory.ipus) * self._replicas
        if wanted > deviceInfo.numIpus:
            raise popart_exception(
                f"The model needs {wanted} IPUs, and the device has {deviceInfo.numIpus}. Acquire more."
            )

    @property
    def _memory_estimate(self) -> memory.Estimate:
        return self._profile.memory

    def getInfo(self, tensorId: str) -> TensorInfo:
        if tensorId not in self._infos:
            raise popart_exception(f"The model has no tensor {tensorId!r} of a fixed shape. Check the name.")
        return self._infos[tensorId]

    def prepareDevice(self) -> None:
        with translated():
            profiles.write_if_asked(self._name, lambda: self._profile)
            if self._device._on_hardware:
                memory.check(self._profile.memory)
        onnxruntime = needed("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else len(os.sched_getaffinity(0))
        try:
            runtime = onnxruntime.InferenceSession(
                self._model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise popart_exception(f"The simulator runs what onnxruntime can, which says: {error}") from None
        self._attach()
        self._runtime = runtime

    def _attach(self) -> None:
        self._device.attach()
        if self._device._lease:
            used = [usage.total for usage in self._profile.memory.ipus] * self._replicas
            self._device._lease.describe(f"the PopART session {self._name}", used)

    def weightsFromHost(self) -> None:
        """The weights are the model's own, and are there since prepareDevice."""
        self._check_prepared()

    def _check_prepared(self) -> None:
        if self._runtime is None:
            raise popart_exception("The session is not compiled. Call prepareDevice() first.")

    def initAnchorArrays(self) -> dict[str, Any]:
        arrays = {}
        for name, count in self._counts.items():
            leading = [size for size in (count // self._replicas, self._replicas) if size > 1]
            arrays[name] = needed("numpy").zeros(
                [*leading, *self._infos[name].shape()], self._infos[name]._on_ipu
            )
        return arrays

    def _check_attached(self) -> None:
        lease = self._device._lease
        if lease and lease.reset_at is not None:
            self._device.detach()
            if lease.reset_at - self._last_ran < devices.BUSY_SECONDS:
                raise popart_exception(
                    "gc-reset freed this session's IPUs. It attaches again on its next run."
                )
        if not self._device.isAttached:
            self._attach()

    def run(self, stepio: PyStepIO | PyStepIOCallback, debugName: str = "") -> None:
        self._check_prepared()
        batches, replicas, infos = self._flow.batchesPerStep(), self._replicas, self._infos
        anchors = self._flow._anchors
        sums: dict[tuple[str, int], Any] = {}
        for position in range(batches * replicas):
            self._check_attached()
            batch, replica = divmod(position, replicas)
            inputs = {
                name: stepio._read(name, infos[name], position, batches * replicas).astype(
                    infos[name].data_type_lcase(), copy=False
                )
                for name in self._inputs
            }
            for (name, kind), result in zip(anchors.items(), self._runtime.run(list(anchors), inputs)):
                if kind._kind == "SUM":
                    result = sums[name, replica] = sums.get((name, replica), 0) + result
                returned, remainder = divmod(batch + 1, kind._every(batches))
                if not remainder:
                    stepio._write(
                        name, infos[name], (returned - 1) * replicas + replica, self._counts[name], result
                    )
            self._last_ran = time.monotonic()


def _take_placement(graph: Any, *, manual: bool) -> list[int]:
    """Each node's IPU. The attribute that says so is removed, as onnxruntime would refuse it."""
    ipus = []
    for node in graph.node:
        marks = [one for one in node.attribute if one.name == _builder.IPU_ATTRIBUTE]
        if manual and not marks and node.op_type != "Constant":
            raise popart_exception(
                f"{node.name or node.op_type} is on no IPU. Add it in Builder.virtualGraph."
            )
        ipus.append(marks[0].i if marks and manual else 0)
        for mark in marks:
            node.attribute.remove(mark)
    return ipus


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
