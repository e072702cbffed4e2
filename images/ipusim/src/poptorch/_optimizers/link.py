"""Ties the user's optimizer to the one on the device: its settings go there, and its state both ways."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch import nn

from poptorch import optim
from poptorch._logging import advise
from poptorch._optimizers import advice
from poptorch._optimizers.config import OptimizerConfig, group_settings
from poptorch._optimizers.device import DeviceOptimizer
from poptorch._runtime.session import Session


@dataclass
class DeviceState:
    """Left on the user's optimizer, so that its state outlives the executable."""

    device: DeviceOptimizer
    # As at compilation: libraries replace a model's layers between calls.
    parameters: dict[str, nn.Parameter]
    shapes: dict[str, list[int]]

    def carried_to(self, new: DeviceState) -> dict[str, Any]:
        """The state of the parameters that both have, under the names that they have now."""
        names = {id(one): name for name, one in new.parameters.items() if name in new.shapes}
        carried = {}
        for old_name, slots in self.device.state().items():
            name = names.get(id(self.parameters.get(old_name)))
            if name and new.shapes[name] == self.shapes.get(old_name):
                carried[name] = slots
        return carried


class OptimizerLink:
    def __init__(self, model: nn.Module, optimizer: Any, *, relaxed: bool) -> None:
        self._model = model
        self._relaxed = relaxed
        self._optimizer = optimizer
        self._state: DeviceState | None = None
        self._said: set[str] = set()

    def config(self) -> OptimizerConfig:
        """The settings to compile with."""
        self._say(advice.of_unregistered(self._optimizer, self._model, self._names()))
        return self._config_of(self._optimizer, self._names())

    def _config_of(self, optimizer: Any, names: dict[int, str]) -> OptimizerConfig:
        config = OptimizerConfig.of(optimizer, names)
        self._say(advice.of_subclass(optimizer))
        if not self._relaxed:
            self._say(advice.of_group_settings(optimizer, config))
        return config

    def _names(self) -> dict[int, str]:
        compiled = self._state.parameters if self._state else {}
        return {id(one): name for name, one in [*self._model.named_parameters(), *compiled.items()]}

    def connect(self, session: Session) -> None:
        if session.optimizer is None:
            return
        shapes = session.executable.graph.state_shapes()
        state = self._state = DeviceState(session.optimizer, dict(self._model.named_parameters()), shapes)
        earlier = getattr(self._optimizer, "_device_state", None)
        if earlier and getattr(self._optimizer, "_held_state", None) is None:
            carried = earlier.carried_to(state)
            if isinstance(self._optimizer, optim.Optimizer):
                state.device.load_state(carried, shapes)
            elif carried and state.device.config.keeps_state:
                self._say(advice.RESTARTED)
        self._share_state(state)

    def disconnect(self) -> None:
        self._state = None
        self._said.clear()

    def set_optimizer(self, optimizer: Any) -> None:
        names = self._names()
        config = self._config_of(optimizer, names)
        if state := self._state:
            state.device.config = state.device.config.updated_to(config)
            self._say(advice.of_other_members(state.device.config, config.restricted_to(state.shapes)))
            if optimizer is not self._optimizer:
                self._say(advice.of_unregistered(optimizer, self._model, names))
        self._optimizer = optimizer
        if state:
            self._share_state(state)

    def _share_state(self, state: DeviceState) -> None:
        optimizer = self._optimizer
        if not isinstance(optimizer, optim.Optimizer):
            if "state_dict" not in vars(optimizer) and state.device.config.keeps_state:
                optimizer.state_dict = advice.StateDictWithWarning(optimizer)
        elif optimizer._held_state is not None:
            state.device.load_state(optimizer._held_state, state.shapes)
            optimizer._held_state = None
        optimizer._device_state = state

    def before_call(self) -> None:
        if self._state is None:
            return
        optimizer, config = self._optimizer, self._state.device.config
        if getattr(optimizer, "_held_state", None) is not None:
            self.set_optimizer(optimizer)
        elif advice.UNSENT not in self._said and group_settings(optimizer, config.kind) != config.groups:
            self._say(advice.UNSENT)
        if optimizer.state and config.keeps_state and any(optimizer.state.values()):
            self._say(advice.HOST_STATE)
        # Schedulers warn unless they see that the optimizer has stepped.
        optimizer._step_count = getattr(optimizer, "_step_count", 0) + 1
        optimizer._opt_called = True

    def _say(self, message: str | None) -> None:
        if message and message not in self._said:
            self._said.add(message)
            advise(message)
