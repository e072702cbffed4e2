"""YAML or JSON as plain data that remembers its lines. Every scalar stays text, so `1.10` is not `1.1`."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import charset_normalizer
import yaml

from workspaces.errors import Invalid

# The last one fits any bytes, and leaves ASCII as it is.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
MAX_BYTES = 256 * 2**10
MAX_DEPTH = 30
MAX_DOCUMENTS = 250
MAX_VALUES = 10_000  # with aliases written out
MAX_CHARACTERS = 2 * MAX_BYTES  # likewise

Path = tuple[str | int, ...]
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"

_PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|value|merge|seq|map)")
# What looks like a space, or like nothing, where YAML needs a real one: in the indentation, or beside a key.
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
_MISPLACED_SPACE = re.compile(
    rf"""^(?:[^#\n]*[{{,])?[ \t-]*+(?:["']?[\w./-]++["']?(?:: *+|(?={_ODD_SPACE}:)))?({_ODD_SPACE})""",
    re.MULTILINE,
)


@dataclass
class Document:
    """One parsed document, with the line on which each of its values stands."""

    data: object = None
    lines: dict[Path, int] = field(default_factory=dict)
    has_lines: bool = True  # unless Kubernetes has parsed the file, and its author knows only the fields

    def line_of(self, path: Path) -> int:
        """Give the line of a value, or if that is missing, of the nearest thing around it."""
        return next((self.lines[path[:n]] for n in range(len(path), -1, -1) if path[:n] in self.lines), 1)

    def refusal(self, path: Path, problem: str, remedy: str, code: str = "invalid_job") -> Invalid:
        """Make the error for a value, with its line."""
        place = f"Line {self.line_of(path)}: " if self.has_lines else f"{dotted(path)}: "
        detail = problem if not self.has_lines and problem.startswith(dotted(path)) else place + problem
        return Invalid(code, detail, remedy, field=dotted(path) or None)

    def remark(self, path: Path, text: str) -> str:
        """Make the warning about a value, with its line."""
        return f"Line {self.line_of(path)}: {text}" if self.has_lines else text


def dotted(path: Path) -> str:
    """Write a path as Kubernetes does, such as `spec.containers[0].image`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


def decode(content: bytes) -> str:
    """Turn a file in any ordinary encoding into text that YAML can parse."""
    if len(content) > MAX_BYTES:
        raise _too_large(f"The file is over {MAX_BYTES // 1024} KiB.")
    # A job's file is no prose. With next to no sample to judge, the first encoding that fits it wins.
    found = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    )
    text = str(found.best()).replace("\0", "")  # the zeros of UTF-16 that has no byte order mark
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not
    return text


def split(text: str) -> list[str]:
    """Split a file into the documents that are not empty. Blank lines before each keep its line numbers."""
    documents: list[str] = []
    depth, values = 0, 0
    quoted: list[range] = []  # in quotes or in a block, any character is text
    events: Iterator[Any] = yaml.parse(text, yaml.SafeLoader)
    try:
        for event in events:
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _too_deep()
            start_mark, end_mark = event.start_mark, event.end_mark
            if getattr(event, "style", None):
                quoted.append(range(start_mark.index, end_mark.index))
            if isinstance(event, yaml.DocumentStartEvent):
                start, values = start_mark, 0
            elif isinstance(event, yaml.NodeEvent):
                values += getattr(event, "value", True) != ""
                if values > MAX_VALUES or len(documents) >= MAX_DOCUMENTS:
                    raise _too_large(
                        f"It has over {MAX_DOCUMENTS} documents, or one with over {MAX_VALUES:,} values."
                    )
            elif isinstance(event, yaml.DocumentEndEvent) and values:
                documents.append("\n" * start.line + text[start.index - start.column : end_mark.index])
    except (
        yaml.YAMLError,
        ValueError,
        OverflowError,
    ) as error:  # such as from an escape that is no character
        if mark := getattr(error, "problem_mark", None):
            _refuse_odd_spaces(text[: mark.index + 2], quoted)
        raise _not_yaml(error) from None
    _refuse_odd_spaces(text, quoted)
    return documents


def _refuse_odd_spaces(text: str, quoted: list[range]) -> None:
    """Raise `Invalid` for a character that only looks like a space.

    Web pages and word processors put them in. YAML would complain of a later line, or of none.
    """
    spans, span = iter(quoted), range(0)
    for found in _MISPLACED_SPACE.finditer(text):
        while span.stop <= found.start(1):
            span = next(spans, range(len(text), len(text) + 1))
        if found.start(1) not in span:
            line = text.count("\n", 0, found.start(1)) + 1
            raise Invalid(
                "invalid_yaml",
                f"Line {line}: there is a {unicodedata.name(found[1]).lower()} (U+{ord(found[1]):04X}) "
                "where YAML needs an ordinary space.",
                "Replace it, and any others that came with it from a web page or a word processor.",
            )


def load(content: bytes) -> Document:
    """Parse a file that holds exactly one document, or raise `Invalid`."""
    documents = split(decode(content))
    if len(documents) != 1:
        raise Invalid(
            "invalid_job",
            f"The file holds {len(documents)} documents." if documents else "The file is empty.",
            "Send one IPUJob at a time; podbay job create takes a file with several.",
        )
    try:
        reader = _Reader()
        root = yaml.compose(documents[0], yaml.SafeLoader)
        reader.document.data = root and reader.read(root, (), 0)
    except yaml.YAMLError as error:
        raise _not_yaml(error) from None
    return reader.document


class _Reader:
    def __init__(self) -> None:
        self.document = Document()
        self._values = self._characters = 0

    def read(self, node: yaml.Node, path: Path, depth: int) -> object:
        self._values += 1
        self.document.lines.setdefault(path, node.start_mark.line + 1)
        if depth > MAX_DEPTH:
            raise _too_deep()
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise _too_large(
                f"With its aliases written out, the file has over {MAX_VALUES:,} values "
                f"or {MAX_CHARACTERS // 1024} KiB of text."
            )
        if not _PLAIN_TAG.fullmatch(node.tag):
            raise self.document.refusal(
                path, f"the tag {node.tag[:100]} is not understood.", "Remove it, or put the value in quotes."
            )
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth)
        return None if node.tag == _NULL else self._text(node, path)

    def _mapping(self, node: yaml.MappingNode, path: Path, depth: int) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(more := self.read(source, path, depth + 1), dict):
                        raise self.document.refusal(
                            path, "<< is not given a mapping.", "Give it an alias of one."
                        )
                    merged = more | merged
                continue
            name = self._text(key, path) if isinstance(key, yaml.ScalarNode) else "?"
            self.document.lines[*path, name] = key.start_mark.line + 1
            if name in own:
                raise self.document.refusal((*path, name), f"{name} is given twice.", "Remove one of them.")
            own[name] = self.read(value, (*path, name), depth + 1)
        return {name: value for name, value in (merged | own).items() if value is not None}

    def _text(self, node: yaml.Node, path: Path) -> str:
        self._characters += len(node.value)
        if "\0" in node.value:
            raise self.document.refusal(path, "a value holds a NUL character.", "Remove it.")
        # JSON writes an emoji as two escapes, which YAML leaves apart.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _not_yaml(error: Exception) -> Invalid:
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
    return Invalid(
        "invalid_yaml",
        f"{f'Line {mark.line + 1}: this' if mark else 'This'} is neither YAML nor JSON ({cause}).",
        "Check the quotes and the indentation, which must be spaces.",
    )


def _too_deep() -> Invalid:
    return _too_large(f"The file is nested more than {MAX_DEPTH} deep.")


def _too_large(detail: str) -> Invalid:
    return Invalid("job_too_large", detail, "Keep long scripts and data in a repository, and clone that.")
