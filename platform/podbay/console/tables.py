"""Tables that search, sort and come in pages. The address holds `q`, `sort` and `page`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page
from django.db.models import F, Q, QuerySet
from django.db.models.expressions import BaseExpression
from django.http import HttpRequest

from podbay.console.pages import page_of

MAX_SEARCH_LENGTH = 200


@dataclass(frozen=True)
class Table:
    page: "Page[Any]"
    search: str
    sort: str  # a column's key, after a minus if it is descending


def chosen_search(request: HttpRequest) -> str:
    return request.GET.get("q", "").strip()[:MAX_SEARCH_LENGTH]


def chosen_sort(request: HttpRequest, keys: Collection[str], default: str) -> str:
    sort = request.GET.get("sort", "")
    return sort if sort.removeprefix("-") in keys else default


def table_of(
    request: HttpRequest,
    rows: QuerySet[Any],
    *,
    columns: Mapping[str, F | BaseExpression],
    default: str = "",
    searched: Collection[str] = (),
) -> Table:
    """Apply the request's search to the `searched` fields, and sort by what `columns` gives for its key."""
    search, sort = chosen_search(request), chosen_sort(request, columns, default)
    for word in search.split()[:10] if searched else ():
        rows = rows.filter(Q(*((f"{field}__icontains", word) for field in searched), _connector=Q.OR))
    if sort:
        column = columns[sort.removeprefix("-")]
        first = column.desc(nulls_last=True) if sort.startswith("-") else column.asc(nulls_last=True)
        rows = rows.order_by(first, *(rows.query.order_by or rows.model._meta.ordering or ()), "pk")
    return Table(page_of(request, rows), search, sort)
