"""The agent's own folder, PODBAY_HOST_DIR: its layout, its lock, and the host's identity."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from workspaces.agent.errors import HostError
from workspaces.filesystem import make_folder, write_atomically

LOCK_WAIT_SECONDS = 3  # the last agent may be on its way out


class HostIdentity(BaseModel, frozen=True):
    """Whose a sandbox is. An agent touches no other's."""

    installation: str
    host: str


class HostFolder:
    """The folder of one agent."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sandboxes = root / "sandboxes"
        self.sessions = root / "sessions"
        self._identity_file = root / "identity.json"
        self._lock_file = root / "agent.lock"

    def create(self) -> None:
        """Make the folders that are missing, or raise `HostError`."""
        try:
            # Process sandboxes must pass through, but have no business listing.
            for folder, mode in ((self.root, 0o711), (self.sandboxes, 0o711), (self.sessions, 0o700)):
                make_folder(folder, mode)
        except OSError as error:
            raise HostError(
                f"The host's folder {self.root} cannot be written: {error.strerror}. "
                "Set PODBAY_HOST_DIR to a folder that can."
            ) from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep every other agent out of it while the block runs."""
        self.create()
        try:
            held = FileLock(self._lock_file).acquire(timeout=LOCK_WAIT_SECONDS)
        except Timeout:
            raise HostError(
                f"Another agent is running on {self.root}. Stop it, or set another PODBAY_HOST_DIR."
            ) from None
        with held:
            yield

    def agent_is_running(self) -> bool:
        """Say whether an agent has the lock.

        Of another user's folder there is no telling, so that is a yes.
        """
        try:
            if self._lock_file.exists():
                with FileLock(self._lock_file, blocking=False):
                    pass
        except OSError:  # as Timeout is too
            return True
        return False

    def identity(self) -> HostIdentity | None:
        """Read the identity that the last orders gave, if there were any."""
        try:
            return HostIdentity.model_validate_json(self._identity_file.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def save_identity(self, identity: HostIdentity) -> None:
        """Save it, so that the next agent finds its sandboxes without the control plane."""
        write_atomically(self._identity_file, identity.model_dump_json())
