"""The IPUs of a server, on which its models take turns."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ipusim import devices, memory, settings
from ipusim.serving import Servable
from ipusim.text import printable, say
from ipusim_serving.errors import LoadError, RequestError

Result = TypeVar("Result")


class Device:
    """Holds as many IPUs as the largest model needs, and runs one batch at a time, off the event loop."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "inference")
        self._models: Mapping[str, Servable] = {}
        self._lease: devices.Lease | None = None

    def attach(self, models: Mapping[str, Servable]) -> None:
        """Take the IPUs for `models`, which are keyed by what an error should call them."""
        for name, model in models.items():
            if model.ipus > settings.ipu_count():
                raise LoadError(
                    f"{name} needs {model.ipus} IPU(s), and this machine has {settings.ipu_count()}. "
                    "Choose a larger machine type, or export the model with fewer replicas or stages."
                )
            memory.check(model.memory)
        self._models = models
        self._hold()

    def _hold(self) -> None:
        if not self._models or (self._lease and self._lease.held):
            return
        models = self._models.values()
        used = ([usage.total for usage in model.memory.ipus] * model.replicas for model in models)
        self._lease = devices.acquire(
            max(model.ipus for model in models),
            model=f"the served {', '.join(self._models)}",
            memory_bytes=[max(sizes) for sizes in itertools.zip_longest(*used, fillvalue=0)],
        )

    async def run(self, function: Callable[..., Result], *arguments: Any, **named: Any) -> Result:
        def on_device() -> Result:
            try:
                self._hold()  # gc-reset may have taken the IPUs
                return function(*arguments, **named)
            except RequestError:
                raise
            except Exception as error:  # a model can raise anything, and the next request may be fine
                message = f"The model failed: {type(error).__name__}: {error}"
                say(printable(message))
                raise RequestError(message) from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, on_device)
