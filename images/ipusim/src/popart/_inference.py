"""InferenceSession, computed by onnxruntime."""

from __future__ import annotations

import copy
import os
from typing import Any

from popart._data_flow import DataFlow
from popart._devices import DeviceInfo
from popart._errors import needed, popart_exception
from popart._options import SessionOptions
from popart._session import Session
from popart._tensors import InputShapeInfo


class InferenceSession(Session):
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
        super().__init__(fnModel, dataFlow, deviceInfo, inputShapeInfo, userOptions, name)
        if self._options.enableGradientAccumulation:
            raise popart_exception(
                "Gradient accumulation is only for training. Give inference its own options."
            )
        self._model.graph.output.extend(self.getInfo(one)._value_info(one) for one in dataFlow.anchors())
        self._count(None)
        self._on_device: dict[str, Any] = {}

    def _compile(self) -> None:
        onnxruntime = needed("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else len(os.sched_getaffinity(0))
        model = copy.deepcopy(self._model)
        self._host.store_in(model.graph)
        try:
            self._runtime = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise popart_exception(f"The simulator runs what onnxruntime can, which says: {error}") from None
        self._on_device = dict(self._host.arrays)

    def _check_variable(self, method: str) -> None:
        if self._options.constantWeights:
            raise popart_exception(
                f"Cannot call {method} when constantWeights is set. Set that option to False."
            )

    def weightsFromHost(self) -> None:
        self._check_prepared()
        if any(array is not self._on_device[name] for name, array in self._host.arrays.items()):
            self._compile()

    def weightsToHost(self) -> None:
        self._check_prepared()
        self._host.arrays.update(self._on_device)

    def setRandomSeed(self, seed: int) -> None:
        """It has no effect, as inference drops dropout."""

    def _compute(self, inputs: dict[str, Any], position: int) -> list[Any]:
        return self._runtime.run(self._flow.anchors(), inputs)
