"""Solve each FOLDER/environment.toml against conda-forge and write FOLDER/conda.lock.

Usage: python images/lock.py FOLDER...
"""

import asyncio
import sys
import tomllib
from pathlib import Path

from rattler import GenericVirtualPackage, MatchSpec, PackageName, RepoDataRecord, Version, solve
from rattler.package import BuildString

OLDEST_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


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


async def lock(folder: Path) -> None:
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


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        asyncio.run(lock(Path(argument)))
