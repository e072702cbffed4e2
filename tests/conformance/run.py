"""Runs Graphcore's tutorials and applications, unchanged, in Podbay workspaces, and checks what they print.

PODBAY_URL and PODBAY_TOKEN name the server. Each folder gets a new workspace, which is deleted after.
"""

from __future__ import annotations

import argparse
import gzip
import io
import math
import os
import re
import struct
import sys
import tarfile
import time
import uuid
from pathlib import Path

import httpx
from applications import applications
from checks import Mismatch, Program
from lightning_programs import lightning_programs
from programs import find_root, programs
from workspace import Workspace, WorkspaceError, new_workspace

# These networks are too small to gain from threads, which spin on a busy machine.
VARIABLES = "MPLBACKEND=agg OMP_NUM_THREADS=1 MKL_NUM_THREADS=1"
# Requirements that name a Git commit, and the release that stands in, so that a package index is enough.
RELEASES = {r"git\+https://github.com/lilohuang/PyTurboJPEG\S*": "PyTurboJPEG==1.6.7"}
DATA_FILES = [
    f"{split}-{kind}-ubyte" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]


def cut_down(path: Path, count: int) -> bytes:
    """The first items of a gzipped IDX file."""
    with gzip.open(path) as file:
        magic = file.read(4)
        _, *item_shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
        return (
            magic
            + struct.pack(f">{magic[3]}I", count, *item_shape)
            + file.read(count * math.prod(item_shape))
        )


def data_archive(data: Path, program: Program) -> bytes:
    """The images where torchvision looks for MNIST and for FashionMNIST, which share a format."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name in DATA_FILES:
            content = cut_down(
                data / f"{name}.gz", program.train if name.startswith("train") else program.test
            )
            for data_set in ("MNIST", "FashionMNIST"):
                entry = tarfile.TarInfo(f".torch/datasets/{data_set}/raw/{name}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def must(workspace: Workspace, command: str, expected_status: int = 0) -> str:
    status, output = workspace.shell(command)
    if status != expected_status:
        raise Mismatch(f"`{command}` ended with status {status}:\n{output[-3000:]}")
    return output


def install(workspace: Workspace, folder: Path) -> None:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        archive.add(folder, "program")
    workspace.upload("program.tgz", packed.getvalue())
    workspace.upload("with_data.py", Path(__file__).with_name("with_data.py").read_bytes())
    must(workspace, "python -m tarfile -e program.tgz")
    if (folder / "requirements.txt").exists():
        requirements = (folder / "requirements.txt").read_text()
        for address, release in RELEASES.items():
            requirements = re.sub(address, release, requirements)
        workspace.upload("program/requirements.txt", requirements.encode())
        must(workspace, "cd program && pip install -r requirements.txt")


def run(workspace: Workspace, program: Program, data: Path) -> str:
    if program.train:
        workspace.upload("data.tgz", data_archive(data, program))
        must(workspace, "python -m tarfile -e data.tgz ~")
    for name in program.writes:
        must(workspace, f"rm -f program/{name}")
    output = must(workspace, f"cd program && {VARIABLES} {program.command}", program.exit_status)
    for name in program.writes:
        must(workspace, f"test -s program/{name}")
    return "; ".join(filter(None, (check(output) for check in program.checks)))


def report(workspace: Workspace, program: Program, data: Path) -> bool:
    started = time.monotonic()
    try:
        found = run(workspace, program, data)
        verdict, detail = ("cannot", program.cannot_pass) if program.cannot_pass else ("pass", found)
    except Mismatch as mismatch:
        verdict, detail = "FAIL", str(mismatch)
    print(f"  {verdict:6} {program.command[:100]} ({time.monotonic() - started:.0f} s) {detail}", flush=True)
    return verdict != "FAIL"


def known_programs(checkout: Path) -> list[tuple[Path, Program]]:
    """The programs that a checkout has, each with its folder."""
    root = find_root(checkout)
    tutorials = [(root / one.folder, one) for one in programs(root)] if root else []
    others = [*applications(checkout), *lightning_programs(checkout)]
    return tutorials + [(checkout / one.folder, one) for one in others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checkout",
        type=Path,
        help="of Graphcore's examples, tutorials or pytorch-lightning-examples, or of optimum-graphcore",
    )
    parser.add_argument(
        "--only", default="", help="run only the programs whose folder or command matches this pattern"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the folder of Fashion-MNIST's four .gz files (default: Debian's)",
    )
    arguments = parser.parse_args()
    server, token = os.environ.get("PODBAY_URL"), os.environ.get("PODBAY_TOKEN")
    known = known_programs(arguments.checkout)
    if not server or not token:
        parser.error("Set PODBAY_URL and PODBAY_TOKEN. `podbay up` writes a token to DIR/admin-token.")
    if not known:
        parser.error(
            f"{arguments.checkout} has no known programs. In graphcore/tutorials, check out sdk-release-3.1."
        )
    if not all((arguments.data / f"{name}.gz").exists() for name in DATA_FILES):
        parser.error(
            f"{arguments.data} lacks the data. Install Debian's dataset-fashion-mnist, or pass --data."
        )
    chosen = [
        (folder, one) for folder, one in known if re.search(arguments.only, f"{one.folder} {one.command}")
    ]
    if not chosen:
        parser.error(f"No program has {arguments.only!r} in its folder or command.")

    passed = []
    for folder in dict(chosen):
        in_folder = [one for place, one in chosen if place == folder]
        print(in_folder[0].folder, flush=True)
        name, ipus = f"Conformance {uuid.uuid4().hex[:8]}", max(one.ipus for one in in_folder)
        try:
            with new_workspace(server, token, name, in_folder[0].image, ipus) as workspace:
                install(workspace, folder)
                passed += [report(workspace, one, arguments.data) for one in in_folder]
        except (Mismatch, WorkspaceError, OSError, httpx.HTTPError) as error:
            print(f"  FAIL   {error}", flush=True)
            passed.append(False)
    print(f"{sum(passed)} as expected, {passed.count(False)} failed. The IPUs were simulated.")
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
