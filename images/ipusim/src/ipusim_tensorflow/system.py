"""The IPUs that this process has configured. All its models share them, one execution at a time."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import tensorflow.compat.v2 as tf

from ipusim import devices, memory, profiles
from ipusim.errors import DoesNotFitError, SimulatorError
from ipusim.executables import Archive, CacheEntry
from ipusim.instances import Instance
from ipusim.text import say, warn
from ipusim_tensorflow.enums import DeviceConnectionType
from ipusim_tensorflow.flags import Flags


@contextlib.contextmanager
def translated() -> Iterator[None]:
    """Give the core's errors TensorFlow's types."""
    try:
        yield
    except DoesNotFitError as error:
        raise tf.errors.ResourceExhaustedError(None, None, str(error)) from None
    except SimulatorError as error:
        raise tf.errors.InternalError(None, None, str(error)) from None


@dataclass(eq=False)
class System:
    ipus: int
    device_id: int | None
    connection: DeviceConnectionType
    recompute: bool
    flags: Flags
    # This process's place in a poprun run, if its replicas train with the other instances'.
    instance: Instance | None = None

    @property
    def has_peers(self) -> bool:
        return self.instance is not None and self.instance.count > 1

    def __post_init__(self) -> None:
        self._lease: devices.Lease | None = None
        self._loaded: profiles.Profile | None = None
        self._last_ran = 0.0

    def attach(self) -> None:
        if not self.flags.use_ipu_model:
            with translated():
                self._lease = devices.acquire(self.ipus, model="TensorFlow", device_id=self.device_id)
            self._loaded = None

    def release(self) -> None:
        if self._lease:
            self._lease.release()

    def compile(
        self,
        name: str,
        profile: profiles.Profile,
        alternatives: Callable[[], Iterable[tuple[str, memory.Estimate]]] | None = None,
    ) -> None:
        """What follows a trace: the profile, the memory check and the cache."""
        if alternatives and not profile.memory.fits:
            profile.remedies = memory.remedies(alternatives())
        with translated():
            profiles.write_if_asked(name, lambda: profile)
            if self.flags.use_ipu_model:
                return
            if not memory.may_compile_without_fitting():
                memory.check(profile.memory, alternatives)
        if self.flags.executable_cache_path and profile.memory.fits:
            _cache(self.flags.executable_cache_path, profile)

    @contextlib.contextmanager
    def running(self, profile: profiles.Profile) -> Iterator[None]:
        if self.connection is DeviceConnectionType.NEVER:
            raise tf.errors.InvalidArgumentError(
                None,
                None,
                "The model is compiled, but cannot run: with DeviceConnectionType.NEVER, the device is "
                "configured for compilation only.",
            )
        if not self.flags.use_ipu_model:
            self._load(profile)
        try:
            yield
        finally:
            self._last_ran = time.monotonic()

    def _load(self, profile: profiles.Profile) -> None:
        if self._lease and self._lease.reset_at is not None:
            reset_at, self._lease = self._lease.reset_at, None
            if reset_at - self._last_ran < devices.BUSY_SECONDS:
                raise tf.errors.AbortedError(
                    None,
                    None,
                    "gc-reset freed these IPUs while a model was running. It has the weights of its last "
                    "finished execution, and attaches again on its next one.",
                )
        if self._lease is None:
            self.attach()
        if self._lease and self._loaded is not profile:
            with translated():
                memory.check(profile.memory)
                used = [usage.total for usage in profile.memory.ipus]
                idle = [0] * (self.ipus // profile.replicas - len(used))
                self._lease.describe(f"the model {profile.model}", [*used, *idle] * profile.replicas)
            self._loaded = profile


def _cache(folder: str, profile: profiles.Profile) -> None:
    # Keras numbers layers as they are made, so their names would keep a second model from hitting.
    operations = [[one.kind, one.stage, one.result_bytes, one.weight_bytes] for one in profile.operations]
    transfers = [[one.shape, one.dtype, one.count] for one in profile.transfers]
    layout = [profile.batching, profile.stage_ipus, repr(profile.schedule), repr(profile.memory)]
    archive = Archive({"operations": operations, "transfers": transfers, "layout": layout})
    entry = CacheEntry(folder, archive)
    if entry.load():
        say(f"Graph compilation: loaded from the cache, {entry.path}")
        return
    try:
        entry.store(archive)
    except OSError as error:
        warn(f"The executable could not be cached in {entry.path.parent}: {error.strerror}.")


_current: System | None = None


def current() -> System:
    if _current is None:
        raise RuntimeError(
            "The IPU system has not been configured. Make an ipu.config.IPUConfig(), set its "
            "auto_select_ipus, and call its configure_ipu_system()."
        )
    return _current


def replace(system: System | None) -> None:
    global _current
    if _current:
        _current.release()
    _current = None
    if system and system.connection is DeviceConnectionType.ALWAYS:
        system.attach()
    _current = system
