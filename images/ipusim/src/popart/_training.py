"""TrainingSession: an ONNX model with a loss and an optimizer."""

from __future__ import annotations

import copy
from typing import Any

from popart._data_flow import DataFlow, PyStepIO, PyStepIOCallback
from popart._devices import DeviceInfo
from popart._enums import RecomputationType, ReductionType
from popart._errors import needed, popart_exception
from popart._optimizers import Optimizer
from popart._options import SessionOptions
from popart._placement import DETACHED
from popart._profile import Training
from popart._session import Session
from popart._tensors import GRADIENT, InputShapeInfo

FLOATS = ("FLOAT", "FLOAT16", "DOUBLE")
# The inputs of these operators, from this position on, are settings or statistics, and are not trained.
UNTRAINED_INPUTS = {"BatchNormalization": 3, "Clip": 1, "Dropout": 1, "Pad": 1}


def reservedGradientPrefix() -> str:
    return GRADIENT


class TrainingSession(Session):
    def __init__(
        self,
        fnModel: Any,
        dataFlow: DataFlow,
        loss: str,
        optimizer: Optimizer,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        *,
        userOptions: SessionOptions | None = None,
        name: str = "training",
    ) -> None:
        super().__init__(fnModel, dataFlow, deviceInfo, inputShapeInfo, userOptions, name)
        # Imported late, because inference needs no PyTorch.
        from popart._torch.program import Program
        from popart._torch.trainer import Plan, Trainer

        graph, options, anchors = self._model.graph, self._options, dataFlow.anchors()
        kept = {loss, *(anchor.removeprefix(GRADIENT) for anchor in anchors)}
        program = Program(self._model, self._placement.marks, self._infos, kept)
        if self.getInfo(loss).shape() not in ([], [1]):
            raise popart_exception(
                f"The loss {loss} has the shape {self.getInfo(loss).shape()}, and must be a scalar. "
                "Reduce it, as with aiGraphcore.identityloss."
            )
        stages = self._trained_weights(loss)
        self._check_optimizer(optimizer, stages)
        self._infos.update(
            {GRADIENT + one: self.getInfo(one) for one in kept if self.getInfo(one).data_type() in FLOATS}
        )
        self._add_state(optimizer, stages)
        mean = options.accumulationAndReplicationReductionType == ReductionType.Mean
        plan = Plan(
            loss=loss,
            anchors=anchors,
            delays={weight: self._delay(stage) for weight, stage in stages.items()},
            statistics={
                one for node in graph.node if node.op_type == "BatchNormalization" for one in node.input[3:]
            },
            divisor=self._accumulation * self._replicas if mean else 1,
        )
        self._trainer, self._has_weights = Trainer(program, plan, copy.deepcopy(optimizer)), False
        moments = {weight: min(len(optimizer._state_names(weight)), 2) for weight in stages}
        self._count(Training(moments, options.autoRecomputation != RecomputationType.NoRecompute))

    def _trained_weights(self, loss: str) -> dict[str, int]:
        """The weights on which the loss depends, each with the first stage that reads it."""
        reached, stages, placement = {loss}, {}, self._placement
        for node, marks, stage in reversed(
            list(zip(self._model.graph.node, placement.marks, placement.stages))
        ):
            if reached.intersection(node.output) and DETACHED not in marks and node.op_type != "Shape":
                inputs = node.input[: UNTRAINED_INPUTS.get(node.op_type)]
                reached.update(inputs)
                stages.update(dict.fromkeys(inputs, stage))
        floats = (name for name in self._host.arrays if self._infos[name].data_type() in FLOATS)
        return {name: stages[name] for name in floats if name in stages}

    def _check_optimizer(self, optimizer: Optimizer, trained: dict[str, int]) -> None:
        if not isinstance(optimizer, Optimizer):
            raise popart_exception(f"optimizer is {optimizer!r}. Use popart.SGD, ConstSGD or Adam.")
        for name in [
            *optimizer._specific,
            *(one for group in optimizer._clipping for one in group.weightIds or ()),
        ]:
            if name not in trained:
                raise popart_exception(
                    f"The optimizer names {name!r}, but the trained weights are {list(trained)}."
                )
        if optimizer._clipping and self._delay(0):
            raise popart_exception(
                "In a pipeline, clipping needs whole updates. Set enableGradientAccumulation."
            )

    def _add_state(self, optimizer: Optimizer, trained: dict[str, int]) -> None:
        """Start the optimizer's state at zero, where the model is no checkpoint that has it."""
        arrays = self._host.arrays
        for weight in trained:
            for name in optimizer._state_names(weight):
                shape = () if name.startswith("Step___") else arrays[weight].shape
                arrays.setdefault(name, needed("numpy").zeros(shape, "float32"))

    def _delay(self, stage: int) -> int:
        """Without accumulation a pipeline never empties, so a stage updates after later batches."""
        continuous = self._options.enablePipelining and not self._options.enableGradientAccumulation
        return 2 * (len(self._placement.stage_ipus) - 1 - stage) if continuous else 0

    def _compile(self) -> None:
        """The program was made with the session, so that an operator is refused early."""

    def weightsFromHost(self) -> None:
        self._check_prepared()
        self._trainer.load(self._host.arrays)
        self._has_weights = True

    def weightsToHost(self) -> None:
        self._check_prepared()
        for name, tensor in self._trainer.tensors.items():
            self._host.arrays[name] = tensor.detach().numpy().astype(self._host.arrays[name].dtype)

    def updateOptimizerFromHost(self, optimizer: Optimizer) -> None:
        self._trainer.optimizer._check_replacement(optimizer)
        self._trainer.optimizer = copy.deepcopy(optimizer)

    def setRandomSeed(self, seed: int) -> None:
        self._trainer.seed(seed)

    def run(self, stepio: PyStepIO | PyStepIOCallback, debugName: str = "") -> None:
        self._check_prepared()
        if self._host.arrays and not self._has_weights:
            raise popart_exception("Must call weightsFromHost before run, as the model has weights to train.")
        with self._trainer.stepping():
            super().run(stepio)

    def _compute(self, inputs: dict[str, Any], position: int) -> list[Any]:
        anchors = self._trainer.micro_batch(inputs, position % self._replicas)
        if (position + 1) % (self._accumulation * self._replicas) == 0:
            self._trainer.update()
        return anchors
