"""Fills a workspace's folder from its source, once.

The files are gathered in a hidden folder and moved into place only when they are all there. So a fill that
is killed either left nothing to see, or is finished by the next one. No file of the user's is replaced.
"""

import os
import shutil
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.messages import SessionAssignment
from podbay_toolkit.setup.repository import Repository
from podbay_toolkit.setup.steps import Progress

PARTIAL = ".podbay-partial"
COMPLETE = ".podbay-complete"


def fill(session: SessionAssignment, progress: Progress) -> str:
    """Fill the folder unless that was done, and return the commit that it was filled from, if any."""
    notebooks, source = control.path("notebooks"), session["source"]
    partial, complete = notebooks / PARTIAL, notebooks / COMPLETE
    marker = control.path("state") / "filled"
    if not marker.exists() and source["kind"] != "empty":
        for leftover in (partial, complete):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            commit = _gather(session, partial, progress)
            partial.rename(complete)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        draft = marker.with_suffix(".draft")
        draft.write_text(commit)
        draft.replace(marker)
    if not marker.exists():
        shutil.rmtree(partial, ignore_errors=True)
        return ""
    if complete.is_dir():
        _move_up(complete, progress)
    return marker.read_text(errors="replace")


def _gather(session: SessionAssignment, folder: Path, progress: Progress) -> str:
    source = session["source"]
    if source["kind"] != "files":
        return Repository(source, session["environment"], progress).clone(folder)
    progress.log(f"Copying {source['name']}")
    shutil.copytree(source["location"], folder)
    return ""


def _move_up(folder: Path, progress: Progress) -> None:
    clashes = []
    for entry in sorted(folder.iterdir()):
        if os.path.lexists(folder.parent / entry.name):
            clashes.append(entry.name)
        else:
            entry.rename(folder.parent / entry.name)
    shutil.rmtree(folder)
    if clashes:
        progress.warn(f"You already had {', '.join(clashes[:10])}, so yours were kept and not the source's.")
