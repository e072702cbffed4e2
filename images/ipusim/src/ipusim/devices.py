"""Exclusive attachment to IPUs.

An IPU is a file in the state folder. Holding its flock is holding the IPU, so the kernel frees it
when the holder dies, however it dies. The file's content describes the holder.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import getpass
import json
import os
import signal
import sys
import threading
import time
import uuid
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from ipusim import hardware, settings
from ipusim.errors import AcquireError, SimulatorError

POLL_SECONDS = 0.1
# A model that ran this recently when gc-reset took its IPUs is in a loop, which must not take them back.
BUSY_SECONDS = 2.0


@dataclass(frozen=True)
class Holder:
    lease: str
    pid: int
    user: str
    command: str
    notebook: str | None
    model: str
    since: float
    memory_bytes: int

    def __str__(self) -> str:
        if self.pid == os.getpid():
            place = f"this notebook, {self.notebook}" if self.notebook else "this process"
        else:
            place = f"the notebook {self.notebook}" if self.notebook else self.command
        return f"{self.model} in {place} (PID {self.pid})"


class Lease:
    """A hold on a device. It ends with release(), garbage collection, the process, or gc-reset."""

    def __init__(self, device: hardware.Device, locks: list[IO[str]], folder: Path) -> None:
        self.device = device
        self.id = uuid.uuid4().hex
        self.reset_at: float | None = None
        self._locks = locks
        self._since = time.time()
        self._reset_request = _reset_request(folder, self.id)
        _leases.add(self)
        threading.Thread(target=_watch, args=(weakref.ref(self),), name="ipusim-lease", daemon=True).start()

    @property
    def held(self) -> bool:
        return bool(self._locks)

    def release(self) -> None:
        locks, self._locks = self._locks, []
        for lock in locks:
            lock.close()

    def describe(self, model: str, memory_bytes: Sequence[int]) -> None:
        """Say what is on the device now, where one hold serves several models."""
        with _table(), contextlib.suppress(ValueError):  # gc-reset may close the locks meanwhile
            self._record(model, memory_bytes)

    def _record(self, model: str, memory_bytes: Sequence[int]) -> None:
        for position, lock in enumerate(self._locks):
            holder = Holder(
                lease=self.id,
                pid=os.getpid(),
                user=_user(),
                command=" ".join([Path(sys.executable).name, Path(sys.argv[0]).name]).strip(),
                notebook=os.environ.get("JPY_SESSION_NAME") or None,
                model=model,
                since=self._since,
                memory_bytes=memory_bytes[position] if position < len(memory_bytes) else 0,
            )
            lock.truncate(0)
            json.dump(asdict(holder), lock)
            lock.flush()

    def _obey_reset_request(self) -> None:
        if self._reset_request.exists():
            self.reset_at = time.monotonic()
            self.release()

    def __del__(self) -> None:
        self.release()


_leases: weakref.WeakSet[Lease] = weakref.WeakSet()


def _drop_inherited_leases() -> None:
    # A data loader's forked worker would otherwise keep the IPUs after its parent lets go or dies.
    for lease in list(_leases):
        lease.release()


os.register_at_fork(after_in_child=_drop_inherited_leases)


def _watch(reference: weakref.ref[Lease]) -> None:
    while True:
        time.sleep(POLL_SECONDS)
        lease = reference()
        if lease is None or not lease.held:
            return
        lease._obey_reset_request()
        del lease


def _reset_request(folder: Path, lease_id: str) -> Path:
    return folder / f"reset-{lease_id}"


@contextlib.contextmanager
def _table() -> Iterator[Path]:
    """Serialise every look at the locks, so that a probe is never taken for a holder."""
    folder = settings.state_dir()
    try:
        mutex = (folder / "table.lock").open("a")
    except OSError as error:
        raise SimulatorError(
            f"Cannot write in {folder}: {error.strerror}. Set IPUSIM_STATE_DIR to a writable folder."
        ) from None
    with mutex:
        fcntl.flock(mutex, fcntl.LOCK_EX)
        try:
            yield folder
        finally:
            fcntl.flock(mutex, fcntl.LOCK_UN)


def _try_lock(folder: Path, ipu: int) -> IO[str] | None:
    lock = (folder / f"ipu-{ipu}").open("a+")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _holders(folder: Path) -> dict[int, Holder]:
    found = {}
    for ipu in range(settings.ipu_count()):
        lock = _try_lock(folder, ipu)
        if lock:
            fcntl.flock(lock, fcntl.LOCK_UN)
            lock.close()
        else:
            found[ipu] = Holder(**json.loads((folder / f"ipu-{ipu}").read_text()))
    return found


def holders() -> dict[int, Holder]:
    """The holder of each IPU that has one."""
    with _table() as folder:
        return _holders(folder)


def acquire(
    count: int, *, model: str, memory_bytes: Sequence[int] = (), device_id: int | None = None
) -> Lease:
    """Attach to a free device of `count` IPUs. `memory_bytes` is the estimate for each, in order."""
    candidates = _candidates(count, device_id)
    try:
        return _acquire(candidates, model, memory_bytes)
    except AcquireError:
        gc.collect()  # a deleted model may be waiting in a reference cycle
    return _acquire(candidates, model, memory_bytes)


def _candidates(count: int, device_id: int | None) -> list[hardware.Device]:
    total = settings.ipu_count()
    found = [
        device
        for device in hardware.devices(total)
        if len(device.ipus) == count and device_id in (None, device.id)
    ]
    if found:
        return found
    if total == 0:
        cause = "this machine has no IPUs. Start the workspace on an IPU machine type."
    elif device_id is not None:
        cause = f"there is no device of that size with id {device_id}. `gc-info -l` lists the devices."
    else:
        cause = (
            f"there is no device of that size, as this machine has {total}. "
            "Use fewer replicas or stages, or start the workspace on a larger machine type."
        )
    raise AcquireError(f"Failed to acquire {count} IPU(s): {cause}", busy=False)


def _acquire(candidates: list[hardware.Device], model: str, memory_bytes: Sequence[int]) -> Lease:
    with _table() as folder:
        taken = _holders(folder)
        device = next((one for one in candidates if taken.keys().isdisjoint(one.ipus)), None)
        if device is None:
            raise AcquireError(_explain_busy(candidates, taken), busy=True)
        locks = [lock for ipu in device.ipus if (lock := _try_lock(folder, ipu))]
        lease = Lease(device, locks, folder)
        lease._record(model, memory_bytes)
        return lease


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _explain_busy(candidates: list[hardware.Device], taken: dict[int, Holder]) -> str:
    count = len(candidates[0].ipus)
    free = settings.ipu_count() - len(taken)
    by_lease: dict[str, list[int]] = {}
    for ipu, holder in taken.items():
        by_lease.setdefault(holder.lease, []).append(ipu)
    lines = [f"Failed to acquire {count} IPU(s): {free} of this machine's {settings.ipu_count()} are free."]
    if free >= count:
        groups = ", ".join(_span(device.ipus) for device in candidates)
        lines.append(f"The model can attach only to one of these: {groups}.")
    lines += [f"  {_span(ipus)}: held by {taken[ipus[0]]}" for ipus in by_lease.values()]
    blocker = next(ipu for ipu in candidates[0].ipus if ipu in taken)
    lines.append(
        "Detach the model that holds them (detachFromDevice()), shut down its kernel, "
        f"or run `gc-reset -d {blocker}`."
    )
    return "\n".join(lines)


def _span(ipus: Sequence[int]) -> str:
    return f"IPU {ipus[0]}" if len(ipus) == 1 else f"IPUs {ipus[0]}-{ipus[-1]}"


def reset(holder: Holder, *, patience: float) -> bool:
    """End a hold. True if the holder let go when asked, False if it had to be killed."""
    request = _reset_request(settings.state_dir(), holder.lease)
    request.touch()
    try:
        if _ends_within(holder, patience):
            return True
        with contextlib.suppress(ProcessLookupError):
            os.kill(holder.pid, signal.SIGKILL)
        if _ends_within(holder, 10):
            return False
    except PermissionError:
        pass
    finally:
        request.unlink(missing_ok=True)
    raise SimulatorError(f"Could not end {holder}. Ask {holder.user} to stop it, or restart the workspace.")


def _ends_within(holder: Holder, seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while any(other.lease == holder.lease for other in holders().values()):
        if time.monotonic() > give_up:
            return False
        time.sleep(POLL_SECONDS)
    return True
