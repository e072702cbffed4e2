"""The cache of built folders, which any number of agents may share."""

import hashlib
import os
import shutil
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from workspaces.agent.errors import HostError
from workspaces.agent.network.credentials import without_credentials
from workspaces.filesystem import write_atomically
from workspaces.paths import cache_dir

Log = Callable[[str], None]

DONE = ".podbay-built"  # lists its folder's layers, and is touched at each use
_LEFTOVERS = ("__pycache__", "build", "*.egg-info", ".*_cache")


def builds_dir() -> Path:
    """Give the folder of all builds, and make it if it is missing."""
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


def downloads_dir() -> Path:
    """Give the folder of conda's unpacked packages, to whose files the builds have hard links."""
    return cache_dir() / "downloads"


def source_files(source: Path) -> list[Path]:
    """List a file, or the files of a folder without what Python's tools leave lying in it."""
    if not source.is_dir():
        return [source] if source.exists() else []
    return sorted(
        path
        for path in source.rglob("*")
        if path.is_file()
        and not any(Path(part).match(junk) for part in path.relative_to(source).parts for junk in _LEFTOVERS)
    )


def copy_source(source: Path, target: Path) -> None:
    """Copy `source_files` with fixed permissions, whatever those of Podbay's installation are."""
    for path in source_files(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content := path.read_bytes())
        copy.chmod(0o755 if content.startswith(b"#!") else 0o644)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)


def fingerprint(*parts: Path | str) -> str:
    """Hash texts and the content of folders into a version, which changes when any of them does."""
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
    """Keep every other thread and agent from building `name` while the block runs."""
    # Inheritable, so that an installer that outlives its agent keeps the next one out.
    lock = FileLock(
        builds_dir() / f"{name}.lock", on_acquired=lambda descriptor: os.set_inheritable(descriptor, True)
    )
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log(f"Waiting for another build of {name}")
        held = lock.acquire()
    with held:
        yield


def built_folder(
    name: str, version: str, build: Callable[[Path], None], log: Log, layers: Sequence[Path] = ()
) -> Path:
    """Have `build` fill a folder, unless it is cached, and return it. One left half-built is begun again.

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
    """Find a folder that was built earlier, if it is still here."""
    folder = builds_dir() / f"{name}-{version}"
    return _in_use(folder) if (folder / DONE).exists() else None


def name_of(folder: Path | str) -> str:
    """Give the name under which a folder was built."""
    return Path(folder).name.rpartition("-")[0]


def version_of(folder: Path) -> str:
    """Give a built folder's version."""
    return folder.name.rpartition("-")[2]


def _in_use(folder: Path) -> Path:
    with suppress(OSError):  # the cache may be read-only
        (folder / DONE).touch()
    return folder


def link_tree(source: Path, target: Path) -> None:
    """Copy a folder by hard links, which is quick. The copy is fine to add to, but not to edit."""
    shutil.copytree(source, target, symlinks=True, copy_function=_link, ignore=shutil.ignore_patterns(DONE))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def run_logged(
    command: Sequence[str | Path], log: Log, *, what: str, environment: Mapping[str, str] | None = None
) -> None:
    """Run a step of building `what`, and log its output without credentials. A failure is a `HostError`."""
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
    """Make the error for a build that failed, with the usual remedies."""
    cause = without_credentials(cause).strip().rstrip(".")
    return HostError(
        f"{what} could not be built: {cause}. Check that the disk has room and that "
        "conda-forge, PyPI and Debian's packages are in reach (docs/operators/images.md), then try again."
    )
