"""Runs a repository's postBuild and start, and conda's activation, and keeps the variables that they set."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from podbay_toolkit import control, enter
from podbay_toolkit.drafts import replace_content
from podbay_toolkit.environment_files.plan import Script
from podbay_toolkit.setup.failures import name_of
from podbay_toolkit.setup.receipts import Receipt
from podbay_toolkit.setup.steps import Progress, duration

START_SECONDS = 60
ACTIVATE = 'for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script"; done; exec "$@"'
SHELLS_OWN = {"_", "SHLVL", "PWD", "OLDPWD"}


class Scripts:
    """What a script exports reaches every later step, kernel, terminal and job, through `enter`."""

    def __init__(self, venv: Path, progress: Progress, until: float) -> None:
        self._venv, self._progress, self._until = venv, progress, until
        self._variables: dict[str, str] = {}

    def set_binders_variables(self) -> None:
        """Set those that scripts which were written for Binder use."""
        prefixes = dict.fromkeys(("NB_PYTHON_PREFIX", "KERNEL_PYTHON_PREFIX"), str(self._venv))
        self._set({"REPO_DIR": str(control.path("notebooks")), "NB_USER": os.environ["USER"], **prefixes})

    def activate(self, prefix: Path, variables: Mapping[str, str]) -> None:
        """Activate a conda environment. The toolkit's commands, such as its git, stay ahead of conda's."""
        tools = str(control.path("toolkit") / "tools")
        search_path = self._current()["PATH"].replace(tools, f"{tools}:{prefix / 'bin'}", 1)
        self._set({"CONDA_PREFIX": str(prefix), "CONDA_EXE": f"{tools}/conda", "PATH": search_path})
        if any(prefix.glob("etc/conda/activate.d/*.sh")):
            self._keep_exports("The activation of conda's packages", ["bash", "-c", ACTIVATE, "activate"])
        self._set(variables)

    def post_build(self, script: Script) -> None:
        """Run a postBuild, unless this very text has worked before, on this Python."""
        python = str((self._venv / "bin/python").resolve())
        name, receipt = name_of(script.file), Receipt(self._venv / "podbay-post-build", [script.text, python])
        if receipt.read():
            return
        self._progress.log(f"Running {name}")
        with _runnable(script) as command:
            outcome = self._progress.run(command, until=self._until, cwd=control.path("notebooks"))
        if outcome.ok:
            receipt.write()
        else:
            ending = "took too long" if outcome.timed_out else f"exited with status {outcome.code}"
            self._progress.warn(
                f"{name} {ending}: {outcome.last_line()}. See the log; the next start runs it again."
            )

    def start(self, script: Script) -> None:
        """Run a start script. What it leaves running in the background stays."""
        self._progress.log(f"Running {name_of(script.file)}")
        with _runnable(script) as command:
            self._keep_exports(name_of(script.file), command)

    def _keep_exports(self, name: str, command: list[str]) -> None:
        """Run a command that ends in `exec "$@"`, and take the variables with which it gets there."""
        with tempfile.NamedTemporaryFile() as exported, (control.outbox() / "log").open("a") as log:
            process = subprocess.Popen(
                [*enter.prefix(), *command, "/bin/sh", "-c", '/usr/bin/env -0 > "$0"', exported.name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                ending = f"exited with status {process.wait(START_SECONDS)}"
            except subprocess.TimeoutExpired:
                ending = f"still runs after {duration(START_SECONDS)}"
            pairs = [os.fsdecode(each).partition("=") for each in exported.read().split(b"\0") if each]
        if not pairs:
            self._progress.warn(
                f'{name} {ending}, and has not run `exec "$@"`, so its variables are not set. See the log.'
            )
        current = self._current()
        self._set(
            {key: value for key, _, value in pairs if key not in SHELLS_OWN and current.get(key) != value}
        )

    def _current(self) -> dict[str, str]:
        return enter.inheritable(dict(os.environ)) | control.session()["environment"] | self._variables

    def _set(self, variables: Mapping[str, str]) -> None:
        self._variables |= variables
        replace_content(Path(os.environ["PODBAY_EXPORTS"]), json.dumps(self._variables).encode())


@contextmanager
def _runnable(script: Script) -> Iterator[list[str]]:
    """Give the command for a clean copy: the file may have Windows' line endings, and may not be executable.

    The copy lies beside it, since scripts find their neighbours by their own path.
    """
    copy = script.file.with_name(f".podbay-{script.file.name}")
    replace_content(copy, script.text.encode(), mode=0o755)
    try:
        yield [str(copy)] if script.text.startswith("#!") else ["bash", str(copy)]
    finally:
        copy.unlink(missing_ok=True)
