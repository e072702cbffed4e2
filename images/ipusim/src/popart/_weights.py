"""The host's copy of a session's weights."""

from __future__ import annotations

from typing import Any

from popart._errors import Partial, needed, popart_exception


class PyWeightsIO(Partial):
    """An array for each weight that is to be read or written."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self._arrays = weights


class HostWeights:
    def __init__(self, graph: Any) -> None:
        self.arrays = _initializers(graph)

    def _check(self, given: dict[str, Any]) -> None:
        for name, array in given.items():
            if name not in self.arrays:
                raise popart_exception(f"The session has no weight {name!r}. Check the name.")
            own = self.arrays[name]
            if not isinstance(array, needed("numpy").ndarray) or (array.shape, array.dtype) != (
                own.shape,
                own.dtype,
            ):
                raise popart_exception(
                    f"The weight {name} needs an array of {own.dtype} and shape {list(own.shape)}."
                )

    def read_into(self, weights: PyWeightsIO) -> None:
        self._check(weights._arrays)
        for name, array in weights._arrays.items():
            array[...] = self.arrays[name]

    def write(self, given: dict[str, Any]) -> None:
        self._check(given)
        self.arrays.update({name: array.copy() for name, array in given.items()})

    def reset(self, graph: Any, *, ignore_others: bool) -> None:
        given = _initializers(graph)
        others = [name for name in given if name not in self.arrays]
        if others and not ignore_others:
            raise popart_exception(
                f"The session has no weight {others[0]!r}. To skip others, such as an optimizer's "
                "state, pass ignoreWeightsInModelWithoutCorrespondingHostWeight=True."
            )
        self.write({name: array for name, array in given.items() if name in self.arrays})

    def store_in(self, graph: Any) -> None:
        graph.ClearField("initializer")
        graph.initializer.extend(
            needed("onnx").numpy_helper.from_array(one, name) for name, one in self.arrays.items()
        )


def _initializers(graph: Any) -> dict[str, Any]:
    return {one.name: needed("onnx").numpy_helper.to_array(one) for one in graph.initializer}
