"""Install a conda.lock into a folder.

Usage: python images/install.py LOCK PREFIX DOWNLOADS [SEEN_AT], where SEEN_AT is where it will be mounted.

A change to this file rebuilds every environment.
"""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

from rattler import Channel, PackageRecord, RepoDataRecord, install
from rattler.install import InstallerReporter
from rattler.package import BuildString


class Counter(InstallerReporter):
    def __init__(self, total: int) -> None:
        self.total = total
        self.names: list[str] = []
        self.done = 0

    def on_link_start(self, operation: int, package_name: str) -> int:
        self.names.append(package_name)
        return len(self.names) - 1

    def on_link_complete(self, index: int) -> None:
        self.done += 1
        print(f"[{self.done}/{self.total}] {self.names[index]}", flush=True)


def read_lock(lock: Path) -> list[RepoDataRecord]:
    channel = Channel(os.environ.get("PODBAY_CONDA_CHANNEL") or "conda-forge").base_url.rstrip("/")
    records = []
    for line in lock.read_text().splitlines():
        if line.startswith("#"):
            continue
        path, sha256 = line.split()
        subdir, file_name = path.split("/")
        name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        package = PackageRecord(name, version, BuildString(build), 0, subdir, sha256=bytes.fromhex(sha256))
        records.append(RepoDataRecord(package, file_name, f"{channel}/{path}", channel))
    return records


def use_python_on_path(prefix: Path, seen_at: Path) -> None:
    """Make commands such as `ipython` run on the workspace's Python, so that they see its packages."""
    shebang = re.compile(rb"#!" + re.escape(bytes(seen_at)) + rb"/bin/python[\d.]*\n")
    for script in (prefix / "bin").iterdir():
        if script.is_file() and not script.is_symlink() and (found := shebang.match(script.read_bytes())):
            body = script.read_bytes()[found.end() :]
            script.unlink()  # it may be a hard link into the downloads
            script.write_bytes(b"#!/usr/bin/env python\n" + body)
            script.chmod(0o755)


def compile_bytecode(prefix: Path) -> None:
    """Sandboxes see the folder read-only, so what is not compiled now is compiled at every import."""
    print("Compiling Python modules", flush=True)
    libraries = {path.resolve() for path in prefix.glob("lib/python3.*")}
    command = [str(prefix / "bin/python"), "-I", "-W", "ignore", "-m", "compileall", "-qq", "-j0"]
    # Some packages ship files that are not meant to compile, so the exit status says nothing.
    subprocess.run([*command, "-x", "/tests?/", *libraries], check=False)


def main(lock: Path, prefix: Path, downloads: Path, seen_at: Path | None = None) -> None:
    os.umask(0o022)
    records = read_lock(lock)
    print(f"Installing {len(records)} packages from conda-forge", flush=True)
    counter = Counter(len(records))  # type: ignore[abstract]  # the other callbacks do nothing by default
    asyncio.run(
        install(
            records,
            prefix,
            downloads,
            show_progress=False,
            reporter=counter,
            alternative_target_prefix=seen_at,
        )
    )
    if (prefix / "bin/python").exists():
        use_python_on_path(prefix, seen_at or prefix)
        compile_bytecode(prefix)


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
    os._exit(0)  # rattler's threads may still call into Python, and would crash it as it shuts down
