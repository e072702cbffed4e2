"""Lock each FOLDER/environment.toml: its `packages` in conda.lock, and its `wheels` in wheels.lock.

Usage: python images/lock.py [--only-wheels] FOLDER...
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

from rattler import GenericVirtualPackage, MatchSpec, PackageName, RepoDataRecord, Version, solve
from rattler.package import BuildString

OLDEST_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
WHEEL_PLATFORMS = [f"manylinux{tag}_x86_64" for tag in ("2014", *(f"_2_{minor}" for minor in range(5, 29)))]


def reachable(records: list[RepoDataRecord], wanted: list[str], without: list[str]) -> list[RepoDataRecord]:
    """The records that `wanted` still needs once those in `without` are cut out."""
    by_name = {record.name.normalized: record for record in records}
    kept: dict[str, RepoDataRecord] = {}
    pending = list(wanted)
    while pending:
        name = MatchSpec(pending.pop()).name.normalized
        if name in by_name and name not in kept and name not in without:
            kept[name] = by_name[name]
            pending += by_name[name].depends
    return [kept[name] for name in sorted(kept)]


async def lock_packages(folder: Path) -> None:
    definition = tomllib.loads((folder / "environment.toml").read_text())
    system = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in OLDEST_SYSTEM.items()
    ]
    solved = await solve(
        ["conda-forge"], definition["packages"], platforms=["linux-64", "noarch"], virtual_packages=system
    )
    lines = ["# Made from environment.toml by images/lock.py: conda-forge's file, and its SHA-256."]
    for record in reachable(solved, definition["packages"], definition.get("without", [])):
        assert record.sha256, f"{record.file_name} has no hash"
        lines.append(f"{record.subdir}/{record.file_name} {record.sha256.hex()}")
    (folder / "conda.lock").write_text("\n".join(lines) + "\n")


def lock_wheels(folder: Path) -> None:
    definition = tomllib.loads((folder / "environment.toml").read_text())
    if "wheels" not in definition:
        return
    python = next(one for one in definition["packages"] if one.startswith("python "))
    command = [
        *(sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--report=-", "--target=unused"),
        *("--no-deps", "--ignore-installed", "--only-binary=:all:"),
        f"--python-version={python.split()[1].removesuffix('.*')}",
        *(f"--platform={platform}" for platform in WHEEL_PLATFORMS),
        *definition["wheels"],
    ]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    pins = sorted(
        f"{wheel['metadata']['name'].lower()}=={wheel['metadata']['version']} "
        f"--hash=sha256:{wheel['download_info']['archive_info']['hashes']['sha256']}"
        for wheel in report["install"]
    )
    lines = ["# Made from environment.toml by images/lock.py: PyPI's wheel, and its SHA-256.", *pins]
    (folder / "wheels.lock").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-wheels", action="store_true", help="leave the large conda layer alone")
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    for each in arguments.folders:
        if not arguments.only_wheels:
            asyncio.run(lock_packages(each))
        lock_wheels(each)
    os._exit(0)  # rattler's threads may still call into Python, and would crash it as it shuts down
