"""SGD and Adam, as a program describes them. Each value is a number, and whether it is constant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from popart._enums import AdamMode, WeightDecayMode
from popart._errors import Partial, popart_exception, refuse

Value = tuple[float, bool]


@dataclass(frozen=True)
class ClipNormSettings:
    """Scales a group's gradients down, so that their joint norm is at most `maxNorm`."""

    weightIds: Sequence[str] | None
    maxNorm: float

    @classmethod
    def clipWeights(cls, weightIds: Sequence[str], maxNorm: float) -> ClipNormSettings:
        return cls(list(weightIds), maxNorm)

    @classmethod
    def clipAllWeights(cls, maxNorm: float) -> ClipNormSettings:
        return cls(None, maxNorm)


class Optimizer(Partial):
    # The values that a weight can have of its own. The optimizer's are named as in "defaultMomentum".
    _DEFAULTS: dict[str, float]

    def __init__(
        self, values: dict[str, Value], clipping: Sequence[ClipNormSettings], others: dict[str, Any]
    ) -> None:
        for name in others:
            refuse(f"The argument {name} of {type(self).__name__}", "Leave it out.")
        keys = {_default_name(name): name for name in self._DEFAULTS}
        given = _checked(values, {**keys, "lossScaling": "lossScaling"})
        defaults = {**self._DEFAULTS, "lossScaling": 1.0}
        self._values = {name: given.get(name, (number, True)) for name, number in defaults.items()}
        self._specific: dict[str, dict[str, Value]] = {}
        self._clipping = list(clipping)

    def insertSpecific(self, weightId: str, values: dict[str, Value]) -> None:
        self._specific[weightId] = _checked(values, {name: name for name in self._DEFAULTS})

    def _values_of(self, weight: str) -> dict[str, Value]:
        return {**self._values, **self._specific.get(weight, {})}

    def _structure(self) -> tuple[Any, ...]:
        """What is compiled in, besides the constants."""
        return (self._clipping, sorted(self._specific))

    def _state_names(self, weight: str) -> list[str]:
        """The names under which a checkpoint has a weight's state."""
        raise NotImplementedError

    def _check_replacement(self, new: Optimizer) -> None:
        if not isinstance(new, Optimizer) or new._structure() != self._structure():
            raise popart_exception(
                "The new optimizer differs from the compiled one in its kind, mode, clipping or specific "
                "weights. Only values can change: make a new session."
            )
        for weight in ("", *self._specific):
            values = new._values_of(weight)
            for name, (number, constant) in self._values_of(weight).items():
                if values[name][1] != constant or (constant and values[name][0] != number):
                    raise popart_exception(
                        f"{name} was compiled as {(number, constant)}, and cannot become {values[name]}. "
                        "Give a value that will change as (value, False), in both optimizers."
                    )


def _default_name(name: str) -> str:
    return name if name in ("maxWeightNorm", "nesterov") else f"default{name[0].upper()}{name[1:]}"


def _checked(values: Any, keys: dict[str, str]) -> dict[str, Value]:
    example = 'as in {"defaultLearningRate": (0.1, True)}, where True means that it is constant'
    if not isinstance(values, dict):
        raise popart_exception(f"An optimizer takes a dictionary, {example}.")
    for key, value in values.items():
        if key not in keys:
            raise popart_exception(f"Invalid key {key!r} for this optimizer. Use one of {', '.join(keys)}.")
        if not isinstance(value, (tuple, list)) or len(value) != 2:
            raise popart_exception(f"{key} is {value!r}. Give a pair, {example}.")
    return {keys[key]: (float(number), bool(constant)) for key, (number, constant) in values.items()}


class SGD(Optimizer):
    _DEFAULTS = {
        "learningRate": 0.1,
        "weightDecay": 0.0,
        "momentum": 0.0,
        "dampening": 0.0,
        "velocityScaling": 1.0,
        "nesterov": 0.0,
    }

    def __init__(
        self, values: dict[str, Value], clip_norm_settings: Sequence[ClipNormSettings] = (), **others: Any
    ) -> None:
        super().__init__(values, clip_norm_settings, others)

    def _structure(self) -> tuple[Any, ...]:
        return ("SGD", *super()._structure())

    def _state_names(self, weight: str) -> list[str]:
        return [] if self._values_of(weight)["momentum"] == (0, True) else [f"Accl___{weight}"]


class ConstSGD(SGD):
    def __init__(
        self,
        learning_rate: float,
        weight_decay: float = 0.0,
        loss_scaling: float = 1.0,
        clip_norm_settings: Sequence[ClipNormSettings] = (),
    ) -> None:
        numbers = {
            "defaultLearningRate": learning_rate,
            "defaultWeightDecay": weight_decay,
            "lossScaling": loss_scaling,
        }
        super().__init__({name: (number, True) for name, number in numbers.items()}, clip_norm_settings)


class Adam(Optimizer):
    _DEFAULTS = {
        "learningRate": 0.1,
        "weightDecay": 0.0,
        "beta1": 0.9,
        "beta2": 0.999,
        "eps": 1e-6,
        "maxWeightNorm": 65500.0,
    }

    def __init__(
        self,
        values: dict[str, Value],
        mode: AdamMode = AdamMode.Adam,
        weight_decay_mode: WeightDecayMode = WeightDecayMode.Decay,
        *,
        clip_norm_settings: Sequence[ClipNormSettings] = (),
        **others: Any,
    ) -> None:
        super().__init__(values, clip_norm_settings, others)
        self._mode, self._decay_mode = AdamMode(mode), WeightDecayMode(weight_decay_mode)
        if self._mode == AdamMode.AdaMax:
            refuse("AdamMode.AdaMax", "Use another mode.")

    def _structure(self) -> tuple[Any, ...]:
        return ("Adam", self._mode, self._decay_mode, *super()._structure())

    def _state_names(self, weight: str) -> list[str]:
        return [f"{prefix}___{weight}" for prefix in ("Accl1", "Accl2", "Step")]
