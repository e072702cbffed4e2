"""Executes a notebook with papermill, on the workspace's Python, into the job's outputs.

Usage: podbay-run-notebook NOTEBOOK [PARAMETERS AS JSON]
"""

import json
import logging
import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from papermill.iorw import LocalHandler, papermill_io

from podbay_toolkit.drafts import Draft
from podbay_toolkit.masking import Mask
from podbay_toolkit.parameters import problem_with

KERNEL = "podbay-job"
USUAL_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
KILLED = 137


def install_kernel(folder: Path) -> None:
    """Make a kernel of the workspace's Python known to Jupyter.

    Through `env`, or Jupyter would take `python` to mean its own.
    """
    command = ["env", "python", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (folder / "kernels" / KERNEL).mkdir(parents=True)
    spec = {"argv": command, "display_name": "Python 3", "language": "python"}
    (folder / "kernels" / KERNEL / "kernel.json").write_text(json.dumps(spec))
    os.environ["JUPYTER_PATH"] = str(folder)


class MaskingWriter(LocalHandler):
    """Takes each of papermill's saves, so that the file is whole and masked whenever the job is cut off."""

    def write(self, buf: str, path: str) -> None:
        notebook = Mask(os.environ).notebook(nbformat.reads(buf, nbformat.NO_CONVERT))
        notebook["metadata"]["kernelspec"] = USUAL_KERNEL  # so that it opens in any Jupyter
        with Draft(path, encoding="utf-8") as draft:
            nbformat.write(nbformat.from_dict(notebook), draft.file)


def execute(notebook: Path, executed: Path, parameters: dict[str, object]) -> None:
    """Run a notebook with these parameters, and save it as `executed` while it runs."""

    def literal(path: Path) -> str:  # papermill fills parameters into a path's braces
        return re.sub("([{}])", r"\1\1", str(path.absolute()))

    papermill_io.register("/", MaskingWriter())
    papermill.execute_notebook(
        literal(notebook),
        literal(executed),
        parameters,
        kernel_name=KERNEL,
        language="python",
        progress_bar=False,
        stdout_file=sys.stdout,
        stderr_file=sys.stderr,
        start_timeout=300,
    )


def main(name: str, parameters: str = "{}") -> int | str:
    """Run a notebook, and return the exit code or what went wrong."""
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it guesses less well which parameters are used
    notebook = Path(name)
    executed = Path(os.environ.get("PODBAY_OUTPUTS", "executed"), notebook.name)
    if not notebook.is_file():
        return f"The workspace has no notebook {name}. Check its path, and that it is saved."
    executed.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        install_kernel(Path(folder))
        try:
            values = json.loads(parameters)
            if values and (problem := problem_with(values, nbformat.read(notebook, 4).cells)):
                return problem
            execute(notebook, executed, values)
        except papermill.PapermillExecutionError as error:
            print(*error.traceback, sep="\n", file=sys.stderr)
            return f"Cell {error.exec_count} raised {error.ename}. The notebook so far is in the outputs."
        except DeadKernelError:
            print("The kernel died, as it does when memory runs out.", file=sys.stderr)
            return KILLED
        except ValueError as error:
            return f"{name} cannot be read as a notebook: {str(error)[:300]}"
    print(f"The executed notebook is in the job's outputs, as {executed.name}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:3]) if sys.argv[1:] else __doc__)
