"""Run by the first process. In a warm sandbox it waits for the session with its imports done."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.messages import SessionAssignment
from podbay_toolkit.setup import custom_image, environment, half_installed
from podbay_toolkit.setup.fill import fill
from podbay_toolkit.setup.packages import Installer
from podbay_toolkit.setup.steps import Failed, Progress

NEARLY_FULL_BYTES = 2**20


@contextmanager
def attempt(progress: Progress, *, vital: bool) -> Iterator[None]:
    """Let a failure end the set-up if the step is vital, and else make it a warning."""
    try:
        yield
    except (Failed, OSError) as error:
        problem = str(error)
        if isinstance(error, OSError):
            problem = f"The workspace could not be set up: {error}. Open it without IPUs to mend its files."
        if vital:
            raise Failed(problem) from error
        progress.warn(problem)


def set_up(session: SessionAssignment, progress: Progress) -> None:
    """Fill the workspace, make its environment and install its packages, or raise `Failed`."""
    # Nothing may keep out an owner who only wants their files.
    vital = session["workload"] != "files"
    venv = control.path("venv")

    progress.update(step="clone")
    if shutil.disk_usage(control.path("notebooks")).free < NEARLY_FULL_BYTES:
        progress.warn("The disk that holds this workspace is full, so saving may fail. Delete some files.")
    with attempt(progress, vital=vital):
        if problem := session["source_problem"]:
            raise Failed(problem)
        commit = fill(session, progress)
        progress.update(filled=True, commit=commit)

    progress.update(step="packages")
    with attempt(progress, vital=vital):
        if environment.reset_if_due(
            session["environment_epoch"], control.path("state"), control.path("home")
        ):
            progress.log("Removed the installed packages, as was asked")
        environment.prepare(venv, Path(control.sandbox()["image_python"]))
    with attempt(progress, vital=False):
        half_installed.keep_pip_journal(venv)
        environment.configure_kernels(venv)
    with attempt(progress, vital=vital):
        if control.sandbox()["custom_site_packages"] is not None:
            custom_image.complete(venv, progress, needs_kernel=session["workload"] == "notebook")
    with attempt(progress, vital=False):
        for folder in session["folders"]:
            Path(folder).mkdir(parents=True, exist_ok=True)
        if control.sandbox()["paths"]["precompiled"]:
            environment.link_executables(control.path("precompiled"), control.path("executables"))
    if session["workload"] != "files":
        install(session, venv, progress)
    progress.update(step="jupyter", done=True)


def install(session: SessionAssignment, venv: Path, progress: Progress) -> None:
    """Mend what an earlier install left half done, and install the packages. Failures are warnings."""
    removed = []
    with attempt(progress, vital=False):
        half_installed.finish_pip_journal(venv, progress)
        removed = half_installed.remove_incomplete(venv, progress)
    installer = Installer(venv, progress)
    with attempt(progress, vital=False):
        installer.install_file(session["requirements_file"])
    with attempt(progress, vital=False):
        installer.install_packages(session["pip_packages"])
    half_installed.warn_if_still_missing(removed, venv, progress)


if __name__ == "__main__":
    progress = Progress()
    try:
        set_up(control.wait_for_session(), progress)
    except Failed as failure:
        progress.log(str(failure))
        progress.update(problem=str(failure))
    progress.publish_with_retries()
