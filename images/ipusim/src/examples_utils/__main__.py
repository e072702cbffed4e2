"""`python -m examples_utils load_lib_build PATH`, which the applications' Makefiles run."""

import argparse
from pathlib import Path

from examples_utils import load_lib


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples_utils", description="The simulator's stand-in.")
    parser.add_argument("command", choices=["load_lib_build"])
    parser.add_argument("path", type=Path, help="a C++ source, or a folder of them")
    path = parser.parse_args().path
    if not path.exists():
        parser.error(f"{path} does not exist.")
    for source in sorted(path.rglob("*.cpp")) if path.is_dir() else [path]:
        load_lib(str(source))


if __name__ == "__main__":
    main()
