"""The pieces of a report. JupyterLab runs no script in a page that it shows, so charts are HTML and CSS."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2433; background: #fff; margin: 0 auto;
       padding: 24px; max-width: 1040px }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere } h2 { font-size: 16px; margin: 28px 0 4px }
p { margin: 4px 0 8px } .note { color: #566074 } .scroll { overflow-x: auto }
.verdict { padding: 10px 14px; margin: 14px 0; border-left: 4px solid #1a7f4b; background: #ecf7f0 }
.verdict.over { border-color: #b42318; background: #fdf0ee } .verdict ul { margin: 4px 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 3px 8px; text-align: right; border-bottom: 1px solid #e4e7ee; white-space: nowrap }
th { color: #566074; font-weight: 600 } .text { text-align: left; white-space: normal }
.bar { display: flex; position: relative; height: 14px; min-width: 200px; background: #f0f2f6 }
.limit { position: absolute; top: -3px; bottom: -3px; border-right: 2px solid #b42318 }
.key { display: inline-block; width: 10px; height: 10px; margin-right: 4px }
.c0 { background: #2f62c4 } .c1 { background: #e08a1e } .c2 { background: #8250c4 }
.c3 { background: #16968a } .c4 { background: #8b94a7 }
.steps table { width: auto } .steps td, .steps th { padding: 1px; border: 0; text-align: center }
.steps .text { padding-right: 10px; white-space: nowrap }
.F, .B, .idle { display: block; min-width: 29px; height: 17px; margin: 1px 0; font-size: 11px; color: #fff }
.F { background: #2f62c4 } .B { background: #a85d00 } .idle { background: #f0f2f6 }
"""


class Html(str):
    """Markup. Any other value is text, and is escaped."""


def _markup(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(str(part)) for part in parts))


def tag(name: str, *content: object, kind: str = "", style: str = "") -> Html:
    attributes = "".join(f' {key}="{value}"' for key, value in (("class", kind), ("style", style)) if value)
    return Html(f"<{name}{attributes}>{_markup(content)}</{name}>")


def page(title: str, *content: object) -> str:
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"{tag('title', title)}{tag('style', Html(STYLE))}{tag('body', *content)}</html>\n"
    )


def table(
    headings: Sequence[object],
    rows: Iterable[Sequence[object]],
    *,
    text: Sequence[int] = (0,),
    kind: str = "",
) -> Html:
    """`text` lists the columns that are not numbers."""

    def row(cell: str, values: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, one, kind="text" * (at in text)) for at, one in enumerate(values)))

    whole = tag("table", row("th", headings), *(row("td", values) for values in rows))
    return tag("div", whole, kind=f"scroll {kind}".strip())


def bar(parts: Sequence[int], full: int, limit: int | None = None) -> Html:
    def percent(size: int) -> str:
        return f"{100 * size / max(full, 1):.2f}%"

    pieces = [tag("span", kind=f"c{at}", style=f"width:{percent(size)}") for at, size in enumerate(parts)]
    if limit:
        pieces.append(tag("span", kind="limit", style=f"left:calc({percent(limit)} - 2px)"))
    return tag("div", *pieces, kind="bar")


def keyed(colour: int, name: str) -> Html:
    return _markup([tag("span", kind=f"key c{colour}"), name])
