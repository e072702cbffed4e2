"""Installs lines with pip. One that fails is a warning, and the next start tries it again."""

import re
import tempfile
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.drafts import replace_content
from podbay_toolkit.environment_files.plan import Plan
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.setup import failures
from podbay_toolkit.setup.failures import EXTRA, GivenUp
from podbay_toolkit.setup.receipts import Receipt
from podbay_toolkit.setup.steps import INSTALL_SECONDS, Outcome, Progress, duration

SIMULATOR_WARNING = "WARNING: ipusim: "
NEWER_PYTHON = (
    "it needs a newer Python. Name one in a runtime.txt, such as python-3.12, and reset the environment"
)
NOT_BUILT = (
    "it, or a package that it needs, could not be built from its source. "
    "An old version may need an older Python, which a runtime.txt or an environment.yml can name"
)

_BUILD_FAILED = re.compile(r"(?m)^\s*error: subprocess-exited-with-error")
_NO_ANSWER = re.compile(r"Retrying \(Retry\(total=0.*(/simple/|/[\w.-]+/$)", re.MULTILINE)
_GIT_CREDENTIALS = re.compile(rb"(?m)^(\s*url = https?://)[^/]*@")


class Installer:
    """Runs pip for one start, until a monotonic time.

    With `is_copied`, the environment came from another workspace, whose own files it must not stand for.
    """

    def __init__(self, venv: Path, progress: Progress, until: float, *, is_copied: bool = False) -> None:
        self._venv = venv
        self._progress = progress
        self._until = until
        self._is_copied = is_copied
        self._remarks: list[str] = []  # the simulator's, on pins that it kept from replacing the framework

    def install_plan(self, plan: Plan) -> bool:
        """Install what the repository's files list, and say whether all of it is there."""
        if foreign := [line for line in plan.pip if line.is_for_another_machine]:
            places = failures.places(foreign)
            self._progress.warn(f"What only made sense on the machine that wrote it was skipped: {places}.")
        lines = [line for line in plan.pip if line not in foreign]
        names = [plan.name_of(file) for file in plan.files if any(line.file == file for line in lines)]
        what = " and ".join(names) or "the requirements"
        return self._install("requirements", what, lines, plan.package_definition)

    def install_packages(self, packages: list[str]) -> bool:
        """Install the recipe's extra packages, and say whether all are there."""
        return self._install("packages", str(EXTRA), [Line(EXTRA, 0, package) for package in packages])

    def _install(self, kind: str, what: str, lines: list[Line], package_definition: str = "") -> bool:
        if not lines:
            return True
        python = (self._venv / "bin/python").resolve().name  # another version has a site-packages of its own
        facts = [python, [(line.text, line.is_constraint) for line in lines]]
        facts += [package_definition] if package_definition else []
        receipt = Receipt(self._venv / f"podbay-{kind}.json", facts)
        noted = receipt.read() or {}
        self._remarks = noted.get("remarks", [])
        left = noted.get("left", range(len(lines)))
        wanted = [line for n, line in enumerate(lines) if n in left or (self._is_copied and line.is_local)]
        is_complete = not wanted
        if wanted:
            self._progress.log(f"Installing {what}")
            receipt.forget()
            try:
                failed = self._install_what_can_be(lines, wanted)
            except GivenUp as cause:
                self._progress.warn(f"pip could not install {what}: {cause}. See the log, then start again.")
            else:
                receipt.write(
                    left=[n for n, line in enumerate(lines) if line in failed], remarks=self._remarks
                )
                self._progress.warn(*failures.warnings_for(failed, "pip", "the next start tries it again"))
                is_complete = not failed
        else:
            self._progress.log(f"No change in {what}")
        self._progress.warn(*self._remarks)
        return is_complete

    def _install_what_can_be(self, lines: list[Line], wanted: list[Line]) -> failures.Failures:
        def attempt(part: list[Line]) -> str | None:
            outcome = self._pip(part, is_part=len(part) < len(lines))
            if outcome.ok:
                return None
            if outcome.timed_out:
                raise GivenUp(f"the set-up took over {duration(INSTALL_SECONDS)}")
            if _NO_ANSWER.search(outcome.output) and not any(line.is_option for line in part):
                raise GivenUp("a package index does not answer")
            if _needs_newer_python(part[-1], outcome.output):
                return NEWER_PYTHON
            if _BUILD_FAILED.search(outcome.output) and not _names_its_source(part[-1]):
                return NOT_BUILT
            return outcome.last_line("ERROR: ", "error: ", "pip: error: ", "__main__.py: error: ")

        done = [line for line in lines if line not in wanted]
        return failures.bisect(sorted(wanted, key=lambda line: not line.is_option), attempt, done)

    def _pip(self, lines: list[Line], *, is_part: bool) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            # Switch: an editable checkout whose address has changed keeps its files.
            options = ["--no-input", "--progress-bar=off", "--exists-action=s"]
            for flag, is_constraint in (("-r", False), ("-c", True)):
                file = Path(folder, "constraints.txt" if is_constraint else "requirements.txt")
                file.write_text(
                    "".join(f"{line.text}\n" for line in lines if line.is_constraint == is_constraint)
                )
                options += [flag, str(file)]
            if is_part and any("--hash" in line.text for line in lines):
                options.append("--no-deps")  # what they need is in lines that this part may lack
            # -I: a file of the repository that is called like a module of pip's must not replace it.
            pip: list[str | Path] = [self._venv / "bin/python", "-I", "-m", "pip", "install", *options]
            outcome = self._progress.run(pip, until=self._until, cwd=control.path("notebooks"))
        for settings in self._venv.glob("src/*/.git/config"):  # a fork gets these, and must get no secret
            replace_content(settings, _GIT_CREDENTIALS.sub(rb"\1", settings.read_bytes()))
        for said in map(str.strip, outcome.output.splitlines()):
            remark = said.removeprefix(SIMULATOR_WARNING)
            if remark != said and remark not in self._remarks:
                self._remarks.append(remark)
        return outcome


def _names_its_source(line: Line) -> bool:
    """Say whether a line is a path or an address, which may fail in Git or in its author's own code."""
    return line.is_local or "://" in line.text


def _needs_newer_python(line: Line, output: str) -> bool:
    """Say whether pip passed over the very version that a line names, for the Python that it requires."""
    version = re.search(r"[=>~]=\s*([\d.]+)", line.text)
    return bool(
        version and re.search(rf"[:;] {re.escape(version[1])}[\d.]* Requires-Python [<\d.,]*>", output)
    )


def forget_receipts(venv: Path) -> None:
    """Have pip look at the recipe's packages again, though their text is unchanged."""
    for receipt in venv.glob("podbay-*.json"):
        receipt.unlink()
