"""Serve exported models on 127.0.0.1:$PORT."""

from __future__ import annotations

import argparse
import asyncio
import importlib.util
import os
import signal
import sys
from pathlib import Path

from ipusim.errors import SimulatorError
from ipusim.text import printable
from ipusim_serving import server
from ipusim_serving.errors import LoadError

# For each server: the package with its protocol's definitions, and the image that has it.
NEEDS = {"triton": ("tritonclient", "pytorch"), "tensorflow": ("tensorflow_serving", "tensorflow")}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m ipusim_serving", description=__doc__)
    servers = parser.add_subparsers(dest="server", required=True)
    triton = servers.add_parser("triton", help="the KServe v2 protocol")
    triton.add_argument("path", type=Path, help="a model repository, or one model's folder")
    tensorflow = servers.add_parser("tensorflow", help="TensorFlow Serving's protocol")
    tensorflow.add_argument("path", type=Path, help="a SavedModel, or a folder of numbered versions")
    tensorflow.add_argument("--name", help="a name that the model answers to, besides its folder's")
    return parser.parse_args()


def _port() -> int:
    text = os.environ.get("PORT", "")
    if not text.isdecimal() or not 0 < int(text) < 2**16:
        raise LoadError(f"PORT is {text!r}. Set it to the port to listen on, such as 8000.")
    return int(text)


def _load(arguments: argparse.Namespace) -> server.Routes:
    package, image = NEEDS[arguments.server]
    if importlib.util.find_spec(package) is None:
        raise LoadError(
            f"The {arguments.server} server needs {package}, which this Python lacks. "
            f"Use the `{image}` image."
        )
    if not arguments.path.is_dir():
        problem = "is not a folder" if arguments.path.exists() else "does not exist"
        raise LoadError(f"{arguments.path} {problem}. Give the folder that the model was exported to.")
    folder = Path(os.path.abspath(arguments.path))
    if arguments.server == "triton":
        from ipusim_serving import triton

        return triton.load(folder)
    from ipusim_serving import tensorflow

    return tensorflow.load(folder, arguments.name)


def main() -> None:
    arguments = _arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # while loading, no request is under way
    try:
        port = _port()
        asyncio.run(server.serve(_load(arguments), port))
    except (SimulatorError, OSError) as error:
        # A deployment shows its server's last line as the cause of its failure.
        sys.exit(printable(" ".join(_explained(error).split())))


def _explained(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"Cannot read {error.filename}: {error.strerror}. Check the file and its permissions."
    return str(error)


if __name__ == "__main__":
    main()
