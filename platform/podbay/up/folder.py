"""The data folder of `podbay up`, and the checks made before anything starts."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from workspaces.errors import Conflict, Invalid

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class DataFolder:
    root: Path

    @property
    def control(self) -> Path:
        return self.root / "control"

    @property
    def host(self) -> Path:
        return self.root / "host"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def admin_token(self) -> Path:
        return self.root / "admin-token"

    @property
    def _lock_file(self) -> Path:
        """Its text says who holds it."""
        return self.control / "up.lock"

    @contextmanager
    def locked(self, console_url: str) -> Iterator[None]:
        """Make the folder, and keep every other `podbay up` out of it while the block runs."""
        holder = f"process {os.getpid()}, at {console_url}".encode()

        def note_holder(descriptor: int) -> None:
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, holder, 0)

        try:
            self._create()
            held = FileLock(self._lock_file, on_acquired=note_holder).acquire(blocking=False)
        except Timeout:
            raise Conflict(
                "already_running",
                f"Podbay is already running on {self.root} ({self._lock_file.read_text()}).",
                "Use that one, stop it, or choose another folder with --data-dir.",
            ) from None
        except OSError as error:
            raise Invalid(
                "unusable_data_dir",
                f"{self.root} cannot be the data folder: {error.strerror}.",
                "Choose another with --data-dir.",
            ) from None
        with held:
            yield

    def running_console_url(self) -> str | None:
        """Give the console's address if a `podbay up` holds the folder, and this user may see that."""
        try:
            if self._lock_file.exists():
                with FileLock(self._lock_file, blocking=False):
                    pass
        except Timeout:
            return self._lock_file.read_text().rpartition(" ")[2]
        except OSError:
            pass
        return None

    def _create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0:  # sandboxes have a uid of their own, which must pass through to its files
            self.root.chmod(self.root.stat().st_mode | 0o011)
        for private in (self.control, self.logs):
            private.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def reserved_port(port: int, purpose: str) -> Iterator[None]:
    """Keep a free port from every other `podbay up`, through the minutes before a service listens on it.

    An abstract socket's name has one holder in a network namespace, as a port has, and goes with its process.
    """
    with socket.socket(socket.AF_UNIX) as claim:
        _bind(claim, f"\0podbay-up-port-{port}", port, purpose)
        check_port(port, purpose)
        yield


def check_port(port: int, purpose: str) -> None:
    """Refuse a port that is in use."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        _bind(probe, (LOOPBACK, port), port, purpose)


def _bind(holder: socket.socket, address: str | tuple[str, int], port: int, purpose: str) -> None:
    try:
        holder.bind(address)
    except OSError as error:
        cause = (
            "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        )
        raise Conflict(
            "port_taken",
            f"Port {port}, for the {purpose}, {cause}.",
            "Free it, or choose another with --port N; Podbay takes N to N+3.",
        ) from None
