"""Options from text: a file with one setter call to a line, or JSON. Neither is ever executed."""

from __future__ import annotations

import ast
import functools
import inspect
import json
import math
from types import SimpleNamespace
from typing import Any

import charset_normalizer
import torch

from poptorch import enums
from poptorch._errors import require
from poptorch._options import strategies
from poptorch._options.branches import TensorLocationSettings
from poptorch._options.node import OptionNode

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
NAMES = {
    "torch": SimpleNamespace(half=torch.half, float=torch.float, float16=torch.half, float32=torch.float),
    "poptorch": SimpleNamespace(
        TensorLocationSettings=TensorLocationSettings,
        **{
            name: value
            for module in (enums, strategies)
            for name, value in vars(module).items()
            if isinstance(value, type) and value.__module__ == module.__name__
        },
    ),
}


class ConfigFileError(Exception):
    pass


def apply_file(options: OptionNode, path: str) -> None:
    for number, line in enumerate(_text_of(path).splitlines(), start=1):
        try:
            for statement in ast.parse(line.strip()).body:
                if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
                    raise ValueError("expected a call such as deviceIterations(4)")
                _evaluate(statement.value, options)
        except (AssertionError, AttributeError, SyntaxError, TypeError, ValueError) as error:
            raise ConfigFileError(f"{path}, line {number}: {line.strip()}: {error}") from None


def apply_json(options: OptionNode, text: str) -> None:
    """Apply an object whose keys are setters, dotted for branches, or the names of Options.toDict()."""
    entries = json.loads(text)
    require(isinstance(entries, dict), f"Expected an object of options, not {entries!r}.")
    for name, value in entries.items():
        if name in options._values:
            options._restore({name: value})
            continue
        setter = functools.reduce(_public, name.split("."), options)
        require(callable(setter), f"{name} is not a setter.")
        setter(*(_argument(one, options) for one in _spread(value, setter)))  # type: ignore[operator]


def _spread(value: Any, setter: Any) -> list[Any]:
    """A setter's arguments. A list holds them all if it has several."""
    count = len(inspect.signature(setter).parameters)
    return value if count > 1 and isinstance(value, list) else [value][:count]


def _argument(value: Any, options: OptionNode) -> Any:
    """What JSON cannot hold is written as in a file: "poptorch.OutputMode.All"."""
    if isinstance(value, str) and value.startswith(("poptorch.", "torch.")):
        return _evaluate(ast.parse(value, mode="eval").body, options)
    return value


def _text_of(path: str) -> str:
    # Judged as prose, a line of code in UTF-8 can pass for Windows-1252. With next to no sample to
    # judge and no limit on its mess, the first encoding that fits the whole file wins.
    text = charset_normalizer.from_path(
        path, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    ).best()
    if text is None:
        raise ConfigFileError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(text)


def _evaluate(node: ast.expr, options: OptionNode) -> Any:
    if isinstance(node, ast.Call):
        keywords = {str(keyword.arg): _evaluate(keyword.value, options) for keyword in node.keywords}
        return _evaluate(node.func, options)(*(_evaluate(arg, options) for arg in node.args), **keywords)
    if isinstance(node, ast.Name):
        return NAMES[node.id] if node.id in NAMES else _public(options, node.id)
    if isinstance(node, ast.Attribute):
        return _public(_evaluate(node.value, options), node.attr)
    if isinstance(node, ast.List):
        return [_evaluate(item, options) for item in node.elts]
    return ast.literal_eval(node)


def _public(owner: object, name: str) -> Any:
    if name.startswith("_") and name != "_Popart":
        raise ValueError(f"{name} is not an option")
    return getattr(owner, name)
