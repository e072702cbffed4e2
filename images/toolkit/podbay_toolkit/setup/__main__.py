"""Run by the first process. In a warm sandbox it waits for the session with its imports done."""

import shutil
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.messages import SessionAssignment
from podbay_toolkit.setup import environment
from podbay_toolkit.setup.fill import fill
from podbay_toolkit.setup.install import Installation
from podbay_toolkit.setup.steps import Failed, Progress

NEARLY_FULL_BYTES = 2**20


def set_up(session: SessionAssignment, progress: Progress) -> None:
    """Fill the workspace, make its environment and install its packages, or raise `Failed`."""
    # Nothing may keep out an owner who only wants their files.
    vital = session["workload"] != "files"

    progress.update(step="clone")
    if shutil.disk_usage(control.path("notebooks")).free < NEARLY_FULL_BYTES:
        progress.warn("The disk that holds this workspace is full, so saving may fail. Delete some files.")
    with progress.attempt(vital=vital):
        if problem := session["source_problem"]:
            raise Failed(problem)
        commit = fill(session, progress)
        progress.update(filled=True, commit=commit)

    progress.update(step="packages")
    was_reset, installation = False, Installation(session, progress)
    with progress.attempt(vital=vital):
        state, home = control.path("state"), control.path("home")
        if was_reset := environment.reset_if_due(session["environment_epoch"], state, home):
            progress.log("Removed the installed packages, as was asked")
    installation.prepare(vital=vital)
    with progress.attempt():
        for folder in session["folders"]:
            Path(folder).mkdir(parents=True, exist_ok=True)
        if control.sandbox()["paths"]["precompiled"]:
            environment.link_executables(control.path("precompiled"), control.path("executables"))
    if session["workload"] != "files":
        installation.run(was_reset=was_reset)
    progress.update(step="jupyter", done=True)
    with progress.attempt():
        installation.system.finish()


if __name__ == "__main__":
    progress = Progress()
    control.wait_until_top_is_open()
    try:
        set_up(control.wait_for_session(), progress)
    except Failed as failure:
        progress.log(str(failure))
        progress.update(problem=str(failure))
    progress.publish_with_retries()
