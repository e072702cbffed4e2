"""Giving many rows each a value of its own, in one statement."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL


def set_each(rows: QuerySet[Any], column: str, values: Mapping[UUID, int]) -> None:
    """Set a column of each of the rows to the value for its id.

    Django's `bulk_update` does the same, but takes longer to build its statement than a report may.
    """
    stored_form = rows.model._meta.pk.get_db_prep_value
    parameters = [part for id, value in values.items() for part in (stored_form(id, connection), value)]
    cases = " ".join(["WHEN %s THEN %s"] * len(values))
    rows.update(**{column: RawSQL(f"CASE id {cases} END", parameters)})
