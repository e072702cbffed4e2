"""Checks that a notebook will really use the parameters that a job gives it.

papermill only inserts a cell of assignments. It does not look at whether they have any effect.
"""

import ast
import difflib
import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

HOW_TO_TAG = "(in Lab: Property Inspector, Common Tools, Add Tag)"

_MAGIC = re.compile(r"^([ \t]*(?:\w+[ \t]*=[ \t]*)?)[%!](?!=)(.*)", re.MULTILINE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass
class Statement:
    """The notebook's variables that one top-level statement reads and assigns."""

    cell: int
    reads: set[str]
    assigns: set[str]
    is_conditional: bool = False


def problem_with(names: Iterable[str], cells: list[dict[str, Any]]) -> str | None:
    """Say why one of the parameters would have no effect, or only half of it, with the remedy."""
    given, tagged = list(names), _first_tagged(cells, "parameters")
    earlier = _first_tagged(cells, "injected-parameters")  # papermill replaces that of an earlier run
    inserted_after = earlier or tagged
    statements = [
        statement
        for number, cell in enumerate(cells, start=1)
        if cell["cell_type"] == "code" and number != earlier
        for statement in _statements(number, cell["source"])
    ]
    defaults = [each for each in statements if each.cell == tagged]
    later = [each for each in statements if each.cell > inserted_after]
    problems = (
        _unknown(name, defaults, later)
        or _overwritten(name, later, is_tagged=bool(tagged))
        or _used_too_early(name, defaults, given)
        for name in given
    )
    return next(filter(None, problems), None)


def _unknown(name: str, defaults: list[Statement], later: list[Statement]) -> str | None:
    declared = sorted({each for statement in defaults for each in statement.assigns})
    if name in declared or any(name in each.reads | each.assigns for each in later):
        return None
    known = declared or sorted({each for statement in later for each in statement.assigns})
    if near := difflib.get_close_matches(name, known, n=1):
        return f"The notebook has no parameter {name}. Did you mean {near[0]}?"
    if declared:
        return f"The notebook has no parameter {name}. It has: {', '.join(declared)}."
    return f"The notebook has no parameter {name}. Set it in a cell that is tagged parameters {HOW_TO_TAG}."


def _overwritten(name: str, later: list[Statement], *, is_tagged: bool) -> str | None:
    for statement in later:
        if is_tagged and name in statement.reads:
            return None
        if name in statement.assigns - statement.reads and not (is_tagged and statement.is_conditional):
            remedy = (
                "Set it only in the cell that is tagged parameters."
                if is_tagged
                else f"Set it in a cell that holds only defaults, and tag that parameters {HOW_TO_TAG}."
            )
            return f"Cell {statement.cell} sets {name}, so your value would not be used. {remedy}"
    return None


def _used_too_early(name: str, defaults: list[Statement], given: list[str]) -> str | None:
    for statement in defaults:
        if name in statement.reads and (stale := sorted(statement.assigns.difference(given))):
            return (
                f"The cell that is tagged parameters works out {stale[0]} from the default of {name}, before "
                f"your value is set. Move that line to a later cell, or give {stale[0]} too."
            )
    return None


def _first_tagged(cells: list[dict[str, Any]], tag: str) -> int:
    """Give the number of the first cell with a tag, counted from 1, or 0 if there is none."""
    numbers = (n for n, cell in enumerate(cells, start=1) if tag in cell["metadata"].get("tags", []))
    return next(numbers, 0)


def _statements(cell: int, source: str) -> Iterator[Statement]:
    """List what each statement of a cell reads and assigns.

    Any word of a magic or a shell command, or of a cell that is not Python, counts as read.
    """
    try:
        tree = ast.parse(_MAGIC.sub(lambda magic: f"{magic[1]}[{', '.join(_words(magic[2]))}]", source))
    except (SyntaxError, ValueError, RecursionError):
        for line in source.splitlines():
            assignment = re.match(r"(\w+)\s*=(?!=)(.*)", line)
            assigns, rest = ({assignment[1]}, assignment[2]) if assignment else (set(), line)
            yield Statement(cell, set(_words(rest)), assigns)
        return
    for node in tree.body:
        yield Statement(cell, *_variables(node), is_conditional=isinstance(node, ast.If | ast.Try))


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[^\W\d]\w*", text) if not keyword.iskeyword(word)]


def _variables(node: ast.AST) -> tuple[set[str], set[str]]:
    """Find the names that a node reads and assigns, but for those that are local to a function inside it."""
    reads: set[str] = set()
    assigns: set[str] = set()
    if isinstance(node, ast.Name):
        (assigns if isinstance(node.ctx, ast.Store) else reads).add(node.id)
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        reads.add(node.target.id)
    elif isinstance(node, ast.arg):
        assigns.add(node.arg)
    for child in ast.iter_child_nodes(node):
        more_reads, more_assigns = _variables(child)
        reads |= more_reads
        assigns |= more_assigns
    if isinstance(node, _FUNCTIONS):
        defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
        return (reads - assigns).union(*(_variables(default)[0] for default in defaults)), set()
    if isinstance(node, _COMPREHENSIONS):
        return reads - assigns, set()
    return reads, set() if isinstance(node, ast.ClassDef) else assigns
