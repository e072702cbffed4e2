"""Tables as CSV files, in which no text is a formula."""

import csv
from collections.abc import Iterable

from django.http import HttpResponse

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_response(file_name: str, headings: list[str], rows: Iterable[Iterable[object]]) -> HttpResponse:
    """Answer with a file to download. A cell that a spreadsheet would run gets a leading apostrophe."""
    disposition = f'attachment; filename="{file_name}"'
    response = HttpResponse(
        content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition}
    )
    writer = csv.writer(response)
    writer.writerow(headings)
    for row in rows:
        writer.writerow(f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell for cell in map(str, row))
    return response
