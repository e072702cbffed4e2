"""Tables as CSV files, in which no text is a formula."""

import csv
import re
from collections.abc import Iterable

from django.http import HttpResponse

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def csv_response(file_name: str, headings: list[str], rows: Iterable[Iterable[object]]) -> HttpResponse:
    """Answer with a file to download. A cell that a spreadsheet would run gets a leading apostrophe."""
    disposition = f'attachment; filename="{file_name}"'
    response = HttpResponse(
        content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition}
    )
    writer = csv.writer(response)
    writer.writerow(map(_as_text, headings))
    for row in rows:
        writer.writerow(map(_as_text, row))
    return response


def _as_text(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(text) else text
