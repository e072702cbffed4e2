"""The cache of built folders, which any number of agents may share."""

import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from workspaces.agent.errors import HostError
from workspaces.agent.network.credentials import without_credentials
from workspaces.filesystem import write_atomically
from workspaces.paths import cache_dir

Log = Callable[[str], None]

DONE = ".podbay-built"  # lists its folder's layers, and is touched at each use
_LEFTOVERS = ("__pycache__", "build", "*.egg-info", ".*_cache")


def builds_dir() -> Path:
    folder = cache_dir() / "builds"
    if not folder.is_dir():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for reachable_by_sandboxes in (folder, folder.parent):
                reachable_by_sandboxes.chmod(0o755)
        except OSError as error:
            raise HostError(
                f"The cache folder {folder.parent} cannot be written: {error.strerror}. "
                "Set PODBAY_CACHE_DIR to a folder that can."
            ) from error
    return folder


def source_files(source: Path) -> list[Path]:
    """A file, or the files of a folder without what Python's tools leave lying in it."""
    if not source.is_dir():
        return [source] if source.exists() else []
    return sorted(
        path
        for path in source.rglob("*")
        if path.is_file()
        and not any(Path(part).match(junk) for part in path.relative_to(source).parts for junk in _LEFTOVERS)
    )


def copy_source(source: Path, target: Path) -> None:
    """Copy with fixed permissions, so that the result does not depend on how Podbay was installed."""
    for path in source_files(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content := path.read_bytes())
        copy.chmod(0o755 if content.startswith(b"#!") else 0o644)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)


def fingerprint(*parts: Path | str) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            digest.update(part.encode() + b"\0")
            continue
        for path in source_files(part):
            digest.update(bytes(path.relative_to(part)) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:12]


@contextmanager
def build_lock(name: str, log: Log) -> Iterator[None]:
    with (builds_dir() / f"{name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log(f"Waiting for another build of {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        os.set_inheritable(lock.fileno(), True)  # an installer that outlives its agent keeps the next one out
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)


def built_folder(
    name: str, version: str, build: Callable[[Path], None], log: Log, layers: Sequence[Path] = ()
) -> Path:
    """The folder that `build` fills, built unless it is cached. One left half-built is begun again.

    `layers` are the built folders that it goes on needing.
    """
    folder = builds_dir() / f"{name}-{version}"
    if not (folder / DONE).exists():
        with build_lock(folder.name, log):
            if not (folder / DONE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                build(folder)
                write_atomically(folder / DONE, " ".join(layer.name for layer in layers))
    return _in_use(folder)


def finished_folder(name: str, version: str) -> Path | None:
    """One that was built earlier, if it is still here."""
    folder = builds_dir() / f"{name}-{version}"
    return _in_use(folder) if (folder / DONE).exists() else None


def _in_use(folder: Path) -> Path:
    with suppress(OSError):  # the cache may be read-only
        (folder / DONE).touch()
    return folder


def link_tree(source: Path, target: Path) -> None:
    """A copy that shares its files with the original: quick, and fine to add to but not to edit."""
    shutil.copytree(source, target, symlinks=True, copy_function=_link, ignore=shutil.ignore_patterns(DONE))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def run_logged(
    command: Sequence[str | Path], log: Log, *, what: str, environment: Mapping[str, str] | None = None
) -> None:
    last_lines: deque[str] = deque(maxlen=3)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        text=True,
        errors="replace",
        umask=0o022,
        close_fds=False,
    ) as process:
        assert process.stdout
        for line in map(without_credentials, process.stdout):
            log(line.rstrip())
            last_lines.append(line.strip())
    if process.returncode < 0:
        last_lines.append(f"(ended by a signal: {signal.strsignal(-process.returncode)})")
    if process.returncode:
        raise build_failed(what, " ".join(last_lines))


def build_failed(what: str, cause: str) -> HostError:
    cause = without_credentials(cause).strip().rstrip(".")
    return HostError(
        f"{what} could not be built: {cause}. Check that the disk has room and that "
        "conda-forge, PyPI and Debian's packages are in reach (docs/operators/images.md), then try again."
    )
