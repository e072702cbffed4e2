"""A notebook or Markdown as HTML that is safe inside the console's own pages.

All HTML from a file passes through a sanitiser's short list. The pages' content security policy would also
refuse any script that got by.
"""

import posixpath
import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote, unquote

import nh3
from django.utils.html import format_html, strip_tags
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from pydantic import BaseModel, BeforeValidator, ValidationError
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from rich.text import Text

from workspaces.errors import Invalid

MAX_PARTS = 3000
MAX_TEXT = 50_000  # characters of one cell or output
MAX_ALL_TEXT = 1_000_000

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_TAGS = {
    *("p", "div", "span", "br", "hr", "blockquote", "pre", "code", "kbd", "details", "summary", "a", "img"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "b", "strong", "i", "em", "u", "s", "del", "small", "sub", "sup"),
    *("ol", "ul", "li", "dl", "dt", "dd", "table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td"),
}
_SPANS = {"colspan", "rowspan"}
_ATTRIBUTES = {"a": {"href"}, "img": {"src", "alt", "width"}, "ol": {"start"}, "td": _SPANS, "th": _SPANS}
_PICTURES = ("image/png", "image/jpeg", "image/gif")
_LEFT_OUT = "The rest is too long to show. Download the file, or open it in Jupyter."


def _joined(value: Any) -> Any:
    is_lines = isinstance(value, list) and all(isinstance(line, str) for line in value)
    return "".join(value) if is_lines else value


Lines = Annotated[str, BeforeValidator(_joined)]
Bundle = dict[str, Annotated[Any, BeforeValidator(_joined)]]


class _Output(BaseModel):
    name: str = ""
    text: Lines = ""
    data: Bundle = {}
    traceback: list[str] = []


class _Cell(BaseModel):
    cell_type: str
    source: Lines = ""
    execution_count: int | None = None
    outputs: list[_Output] = []
    attachments: dict[str, Bundle] | None = None


class _Notebook(BaseModel):
    cells: list[_Cell]


@dataclass(frozen=True)
class Part:
    """A cell, or one output."""

    kind: str  # prose, code, output, problem or notice
    html: SafeString
    count: int | None = None


def render_notebook(content: bytes, files_url: str) -> list[Part]:
    """Render a notebook. Relative pictures are fetched from below `files_url`."""
    try:
        notebook = _Notebook.model_validate_json(content.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        cause = error.errors()[0]["msg"].replace("Field required", "It is not in notebook format 4")
        raise Invalid(
            "invalid_notebook", f"This notebook cannot be shown. {cause}.", "Download it instead."
        ) from None
    parts: list[Part] = []
    length = 0
    for part in (part for cell in notebook.cells for part in _parts(cell, files_url)):
        parts.append(part)
        length += min(len(part.html), MAX_TEXT) if not part.html.startswith("<img") else 0
        if len(parts) >= MAX_PARTS or length > MAX_ALL_TEXT:
            return [*parts, Part("notice", format_html("{}", _LEFT_OUT))]
    return parts


def render_markdown(text: str, files_url: str, attachments: dict[str, Bundle] | None = None) -> SafeString:
    """Render Markdown, with the HTML in it."""
    return _sanitised(_MARKDOWN.render(_shortened(text)), files_url, attachments or {})


def picture(media_type: str, base64: str) -> SafeString:
    """Embed a picture. Even an SVG runs no script as an `img`."""
    return format_html('<img src="data:{};base64,{}" alt="Picture">', media_type, "".join(base64.split()))


def _parts(cell: _Cell, files_url: str) -> Iterator[Part]:
    if cell.cell_type == "markdown":
        yield Part("prose", render_markdown(cell.source, files_url, cell.attachments))
    elif cell.source.strip():
        code = highlight(_shortened(cell.source), PythonLexer(), HtmlFormatter(nowrap=True))
        yield Part("code", format_html("<pre>{}</pre>", mark_safe(code)), cell.execution_count)
    for output in cell.outputs:
        if output.traceback:
            yield Part("problem", _terminal("\n".join(output.traceback)))
        else:
            yield Part("output", _richest(output.data, files_url) if output.data else _terminal(output.text))


def _richest(bundle: Bundle, files_url: str) -> SafeString:
    data = {kind: value for kind, value in bundle.items() if isinstance(value, str)}
    if kind := next((each for each in _PICTURES if each in data), None):
        return picture(kind, data[kind])
    if svg := data.get("image/svg+xml"):
        return picture("image/svg+xml", b64encode(svg.encode()).decode())
    html = data.get("text/html", "")
    shown = _sanitised(html if len(html) <= MAX_TEXT else "", files_url, {})
    if "<img" in shown or strip_tags(shown).strip():  # or else it was all script
        return shown
    if markdown := data.get("text/markdown"):
        return render_markdown(markdown, files_url)
    return _terminal(data.get("text/plain") or "This output needs Jupyter.")


def _terminal(text: str) -> SafeString:
    """Show text as a terminal would leave it: without colours, and with a progress bar's last state."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return format_html("<pre>{}</pre>", Text.from_ansi(_shortened("\n".join(lines))).plain)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}\n\n{_LEFT_OUT}"


def _sanitised(html: str, files_url: str, attachments: dict[str, Bundle]) -> SafeString:
    def checked(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "href":
            return None if re.match(r"\W*(data|attachment)\W*:", value, re.IGNORECASE) else value
        return _picture_address(value, files_url, attachments) if attribute == "src" else value

    clean = nh3.clean(
        html,
        tags=_TAGS,
        attributes=_ATTRIBUTES,
        attribute_filter=checked,
        url_schemes={"http", "https", "mailto", "data", "attachment"},
        link_rel="noopener noreferrer nofollow",
    )
    return mark_safe(clean)


def _picture_address(address: str, files_url: str, attachments: dict[str, Bundle]) -> str | None:
    """Keep a picture that is embedded, attached, or among the workspace's files. No other is fetched."""
    if address.startswith("data:image/"):
        return address
    if address.startswith("attachment:"):
        bundle = attachments.get(unquote(address.removeprefix("attachment:")), {})
        return next((f"data:{kind};base64,{bundle[kind]}" for kind in _PICTURES if kind in bundle), None)
    top, _, folder = files_url.partition("/raw/")
    path = posixpath.normpath(posixpath.join(unquote(folder), unquote(address.partition("?")[0])))
    return None if ":" in address or path.startswith(("/", "..")) else f"{top}/raw/{quote(path)}"
