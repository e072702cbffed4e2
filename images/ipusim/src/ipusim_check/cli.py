"""The `ipusim` command."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from ipusim import hardware, settings
from ipusim.errors import SimulatorError
from ipusim_check import programs
from ipusim_check.report import EXIT_STATUSES, as_json, as_text

DESCRIPTION = """Will this run on IPUs? Runs a PopTorch script or notebook, and compiles each model that it
calls, but computes nothing on them. The exit status is 0 if nothing is refused, 1 if something is, and 2 if
the check could not tell."""
SHARES_PACKAGES = "include-system-site-packages = true"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ipusim", description="The IPU simulator's own tools.")
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser(
        "check", help="say whether a program will run on IPUs", description=DESCRIPTION
    )
    check.add_argument("--json", action="store_true", help="print the report as JSON")
    check.add_argument(
        "--ipus",
        type=int,
        choices=settings.PARTITION_SIZES[1:],
        help=f"how many IPUs the program will have (default: {hardware.MOST_IPUS})",
    )
    check.add_argument("--models", type=_positive, metavar="N", help="end once N models have compiled")
    check.add_argument(
        "--timeout",
        type=_positive,
        default=30,
        metavar="SECONDS",
        help="give up on a program that calls its models for this long and compiles no new one (default: 30)",
    )
    check.add_argument("script", type=Path, metavar="SCRIPT", help="a Python file or a notebook")
    check.add_argument("args", nargs=argparse.REMAINDER, metavar="ARGS", help="the script's own arguments")
    return parser


def _reserve_stdout() -> TextIO:
    """Keep standard output for the report. What the program or its children print goes to standard error."""
    reserved = os.fdopen(os.dup(sys.stdout.fileno()), "w", errors="replace")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return reserved


def _enter_virtual_environment() -> None:
    """Start again in the active environment if it extends this Python, as a workspace's does.

    The command belongs to the image, and would otherwise miss every package that the user has installed.
    """
    if sys.prefix != sys.base_prefix or "VIRTUAL_ENV" not in os.environ:
        return
    venv = Path(os.environ["VIRTUAL_ENV"])
    python = venv / "bin/python"
    with suppress(OSError):
        if python.samefile(sys.executable) and SHARES_PACKAGES in (venv / "pyvenv.cfg").read_text():
            os.execv(python, [str(python), *sys.argv])


def main() -> None:
    _enter_virtual_environment()
    parser = _parser()
    arguments = parser.parse_args()
    try:
        program = programs.load(arguments.script, arguments.args)
    except SimulatorError as error:
        parser.error(str(error))
    if importlib.util.find_spec("torch") is None:
        parser.error(
            "It checks PopTorch programs, and needs PyTorch. Use the pytorch image, or install torch."
        )

    # A window would wait to be closed, and an experiment tracker would record the placeholders.
    os.environ.update(MPLBACKEND="agg", WANDB_MODE="disabled")
    os.environ["IPUSIM_IPUS"] = str(arguments.ipus or hardware.MOST_IPUS)
    if arguments.ipus:
        os.environ["NUM_AVAILABLE_IPU"] = str(arguments.ipus)
    for name in ("POPTORCH_IPU_MODEL", "POPTORCH_SMALL_IPU_MODEL", "IPUSIM_MEMORY_CHECK"):
        os.environ.pop(name, None)  # each would turn off a rule of the hardware

    from ipusim_check.dry_run import DryRun  # it imports PyTorch, which --help need not wait for

    with _reserve_stdout() as stdout:
        report = DryRun(arguments.models, arguments.timeout).check(program)
        sys.stdout.flush()
        print(json.dumps(as_json(report), indent=2) if arguments.json else as_text(report), file=stdout)
    sys.exit(EXIT_STATUSES[report.verdict])
