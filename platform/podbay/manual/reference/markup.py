"""Markdown for tables and lists."""

from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Write a table whose cells are Markdown. With no rows, it is an empty string."""
    lines = [_line(row) for row in rows]
    return "\n".join([_line(headings), _line(["---"] * len(headings)), *lines]) if lines else ""


def definition(term: str, *paragraphs: str) -> str:
    """Write one entry of a definition list, which unlike a wide table can be read on a phone."""
    return "\n".join([term, *(f": {_one_line(paragraph)}" for paragraph in paragraphs if paragraph)])


def code_list(values: Iterable[object]) -> str:
    """Write values as code, with commas between them."""
    return ", ".join(f"`{value}`" for value in values)


def _line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(map(_one_line, cells)) + " |"


def _one_line(text: str) -> str:
    return " ".join(text.split())
