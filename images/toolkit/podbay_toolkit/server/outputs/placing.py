"""Finds the cell of a notebook file to which a run belongs. Before format 4.5, a file's cells have no ids."""

from collections import Counter
from typing import NamedTuple


class Place(NamedTuple):
    """The `number`th of the `total` code cells that have this source. Changes to others do not move it."""

    source: str
    number: int
    total: int

    def index_in(self, sources: list[str]) -> int | None:
        """Find the cell among these. It is None if it has gone, or can no longer be told from its twins."""
        twins = [index for index, source in enumerate(sources) if source == self.source]
        return twins[self.number] if len(twins) == self.total else None


def places_of(sources: list[str]) -> list[Place]:
    """Give the place of each code cell of a notebook, from their sources."""
    totals, seen, places = Counter(sources), Counter[str](), []
    for source in sources:
        places.append(Place(source, seen[source], totals[source]))
        seen[source] += 1
    return places
