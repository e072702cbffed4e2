"""What `conda`, `mamba` and `micromamba` run: the toolkit's micromamba, on the workspace's conda packages.

Usage: python -m podbay_toolkit.micromamba ARGUMENT...
"""

import os
import sys
from pathlib import Path

from podbay_toolkit import enter

PROGRAM = str(Path(sys.prefix, "bin/micromamba"))
NO_CONDA = (
    "This workspace has no conda environment. List the packages in an environment.yml, "
    "choose Reset environment, and start again. Or install them with pip."
)


def variables_for(prefix: Path) -> dict[str, str]:
    """Give the variables with which micromamba works on `prefix`, and downloads into scratch space."""
    root = Path(os.environ["TMPDIR"], "micromamba")
    return {
        "CONDARC": str(prefix.with_name("condarc")),
        "MAMBA_ROOT_PREFIX": str(root),
        "CONDA_PKGS_DIRS": str(root / "pkgs"),
    }


if __name__ == "__main__":
    if not (prefix := os.environ.get("CONDA_PREFIX")):
        sys.exit(NO_CONDA)
    # IPython's %conda names the virtual environment, which lies on top of conda's.
    arguments = [prefix if each == os.environ["VIRTUAL_ENV"] else each for each in sys.argv[1:]]
    enter.execute([PROGRAM, *arguments], variables_for(Path(prefix)) | dict(os.environ))
