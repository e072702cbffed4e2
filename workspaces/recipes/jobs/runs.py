"""The command that runs a notebook or a script of a workspace, with its parameters."""

import ast
import json
import keyword
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath

from workspaces.errors import Invalid
from workspaces.protocol import Command
from workspaces.recipes.text import read_path

MAX_PARAMETERS_LENGTH = 20_000

INTERPRETERS = {".py": "python", ".sh": "bash"}
_PYTHON_LITERAL = re.compile(r"True|False|None|[+-]?(\.\d+|\d+\.)([eE][+-]?\d+)?|[\[{].*")


def command_for(path: str, parameters: dict[str, object]) -> Command:
    """Make the command that runs a workspace's file.

    A notebook gets its parameters from papermill, and a script as `--name=value`.
    """
    file = PurePosixPath(read_path(path, field="path", example="experiments/train.ipynb"))
    _check(parameters, for_notebook=file.suffix == ".ipynb")
    if file.suffix == ".ipynb":
        words = ["podbay-run-notebook", file.name, json.dumps(parameters)]
    elif file.suffix in INTERPRETERS:
        options = [
            f"--{name}={value if isinstance(value, str) else json.dumps(value)}"
            for name, value in parameters.items()
        ]
        words = [INTERPRETERS[file.suffix], f"./{file.name}", *options]
    else:
        raise Invalid(
            "invalid_path",
            "That is not a notebook or a script.",
            "Name a .ipynb, .py or .sh file.",
            field="path",
        )
    return Command(command=words, working_dir=str(file.parent))


def read_parameters(lines: list[str], path: str) -> dict[str, object]:
    """Read lines of `name=value` as the parameters of the notebook or script at `path`."""
    return {name: read_value(text, path) for name, text in read_assignments(lines).items()}


def read_assignments(lines: list[str]) -> dict[str, str]:
    """Split lines of `name=text`."""
    parameters: dict[str, str] = {}
    for line in filter(None, (each.strip().lstrip("\ufeff") for each in lines)):
        name, equals, text = (part.strip() for part in line.partition("="))
        if not equals:
            raise _bad(f"“{line[:100]}” gives no value.", "Write each parameter as name=value.")
        if name in parameters:
            raise _bad(f"{name[:100]} is given twice.", "Remove one of them.")
        parameters[name] = text
    return parameters


def read_value(text: str, path: str) -> object:
    """Read a value as it was typed. A script reads its own options, and must get 1.10, not 1.1."""
    return read_literal(text) if path.strip().endswith(".ipynb") else text


def read_literal(text: str) -> object:
    """Read a value as JSON, or as a Python constant, list or dictionary. All else is text."""
    readers: list[Callable[[str], object]] = [json.loads]
    if _PYTHON_LITERAL.fullmatch(text):
        readers.append(ast.literal_eval)
    for read in readers:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            json.dumps(value := read(text), allow_nan=False)
            return value
    return text


def _check(parameters: dict[str, object], *, for_notebook: bool) -> None:
    try:
        text = json.dumps(parameters, allow_nan=False)
    except ValueError:
        raise _bad("A parameter is NaN or infinite.", "Give it as text.") from None
    if len(text) > MAX_PARAMETERS_LENGTH:
        raise _bad(
            f"The parameters are over {MAX_PARAMETERS_LENGTH:,} characters long.", "Keep them in a file."
        )
    for name, value in parameters.items():
        usable = name.isidentifier() and not keyword.iskeyword(name)
        if not (usable if for_notebook else name.replace("-", "_").isidentifier()):
            raise _bad(
                f"{name[:100]!r} cannot be a parameter's name.", "Use a Python name, as in batch_size."
            )
        if isinstance(value, str) and any(each == "\0" or "\ud800" <= each <= "\udfff" for each in value):
            raise _bad(f"The value of {name} is not plain text.", "Remove its NUL or broken characters.")


def _bad(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_parameters", detail, remedy, field="parameters")
