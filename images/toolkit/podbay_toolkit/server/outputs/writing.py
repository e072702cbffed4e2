"""Puts recorded runs into the cells of a notebook."""

import re
from collections.abc import Iterable

from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_code_cell

from podbay_toolkit.masking import Mask
from podbay_toolkit.server.outputs.placing import Place, places_of
from podbay_toolkit.server.outputs.run import Run

_VALID_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def put(runs: list[Run], others: Iterable[Run], notebook: NotebookNode, mask: Mask) -> dict[Run, Place]:
    """Give `runs` their cells' outputs. Returns where they and the `others` are in the changed notebook."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    found = {run: index for run in [*runs, *others] if (index := _known_index(run, cells)) is not None}
    for run in runs:
        if run not in found and (index := _likely_index(run, cells, taken=set(found.values()))) is not None:
            found[run] = index
        if run not in found:
            if _was_deleted(run, cells):
                continue
            found[run] = len(cells)
            cells.append(_add_cell(run, notebook))
        cell = cells[found[run]]
        if not run.saved_since:
            cell.source = run.code
        cell.outputs, cell.execution_count = from_dict(mask.outputs(run.outputs)), run.execution_count
        cell.metadata["trusted"] = True  # this user ran it
    places = places_of([cell.source for cell in cells])
    return {run: places[index] for run, index in found.items()}


def _known_index(run: Run, cells: list[NotebookNode]) -> int | None:
    ids = [cell.get("id") for cell in cells]
    if run.cell_id in ids:
        return ids.index(run.cell_id)
    return run.place.index_in([cell.source for cell in cells]) if run.place else None


def _likely_index(run: Run, cells: list[NotebookNode], taken: set[int]) -> int | None:
    """Guess a run's cell: the only one with its source, or else a twin that has no result to lose."""
    if run.tab_tells_places and not run.saved_since:
        return None
    twins = [index for index, cell in enumerate(cells) if cell.source == run.code]
    if len(twins) > 1 or run.tab_tells_places:
        twins = [index for index in twins if not cells[index].outputs]
    return next((index for index in twins if index not in taken), None)


def _was_deleted(run: Run, cells: list[NotebookNode]) -> bool:
    """Say whether a run's cell is known to be deleted.

    If it may be one of several twins, it gets a cell of its own: nothing is lost, and none overwritten.
    """
    is_unplaced = run.tab_tells_places and not run.place
    return run.saved_since and (is_unplaced or all(cell.source != run.code for cell in cells))


def _add_cell(run: Run, notebook: NotebookNode) -> NotebookNode:
    notebook.cells.append(cell := new_code_cell(run.code))
    if notebook.nbformat_minor < 5:
        del cell["id"]
    elif _VALID_ID.fullmatch(run.cell_id):  # an editor may send an address
        cell["id"] = run.cell_id
    return cell
