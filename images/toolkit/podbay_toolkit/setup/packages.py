"""Installs a workspace's requirements. A line that fails is a warning, and the next start tries it."""

import hashlib
import json
import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.drafts import replace_content
from podbay_toolkit.setup import requirements
from podbay_toolkit.setup.requirements import Line
from podbay_toolkit.setup.steps import Outcome, Progress, duration

INSTALL_SECONDS = 1200
MAX_WARNINGS = 10
SIMULATOR_WARNING = "WARNING: ipusim: "
EXTRA = Path("the extra packages")

_NO_ANSWER = re.compile(r"Retrying \(Retry\(total=0.*(/simple/|/[\w.-]+/$)", re.MULTILINE)
_GIT_CREDENTIALS = re.compile(rb"(?m)^(\s*url = https?://)[^/]*@")


class GivenUp(Exception):
    """Trying fewer lines would not help."""


class Installer:
    """Runs pip for one start, under one time limit. A receipt spares the next start what has worked."""

    def __init__(self, venv: Path, progress: Progress) -> None:
        self.venv = venv
        self.progress = progress
        self.until = time.monotonic() + INSTALL_SECONDS
        self._remarks: list[str] = []  # the simulator's, on pins that it kept from replacing the framework

    def install_file(self, name: str) -> None:
        """Install a requirements file. A blank name means requirements.txt, if there is one."""
        file = control.path("notebooks") / (shown := name or "requirements.txt").lstrip("/")
        if not file.is_file():
            if name:
                self.progress.warn(
                    f"The requirements file {name} is not in the workspace, so nothing was installed "
                    "from it. Correct its path in the workspace's settings."
                )
        elif file.stat().st_size > requirements.MAX_BYTES:
            self.progress.warn(f"{shown} is over 1 MiB, so it was not read. Is it a requirements file?")
        else:
            lines = requirements.read(file)
            if foreign := [line for line in lines if line.is_for_another_machine]:
                self.progress.warn(
                    f"What only made sense on the machine that wrote it was skipped: {_places(foreign)}."
                )
            self._install("requirements", shown, [line for line in lines if line not in foreign])

    def install_packages(self, packages: list[str]) -> None:
        """Install the recipe's extra packages."""
        self._install("packages", str(EXTRA), [Line(EXTRA, 0, package) for package in packages])

    def _install(self, kind: str, what: str, lines: list[Line]) -> None:
        if not lines:
            return
        receipt = self.venv / f"podbay-{kind}.json"
        # Another Python version has a site-packages of its own.
        facts = [
            (self.venv / "bin/python").resolve().name,
            [(line.text, line.is_constraint) for line in lines],
        ]
        digest = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
        left, self._remarks = _read_receipt(receipt, digest) or (list(range(len(lines))), [])
        done = [line for n, line in enumerate(lines) if n not in left]
        wanted = [line for n, line in enumerate(lines) if n in left]
        if wanted:
            self.progress.log(f"Installing {what}")
            receipt.unlink(missing_ok=True)
            try:
                failed = self._install_by_bisection(done, sorted(wanted, key=lambda line: not line.is_option))
            except GivenUp as cause:
                self.progress.warn(f"pip could not install {what}: {cause}. See the log, then start again.")
            else:
                left = [n for n, line in enumerate(lines) if line in failed]
                receipt.write_text(json.dumps({"digest": digest, "left": left, "remarks": self._remarks}))
                self._warn_of(failed)
        else:
            self.progress.log(f"No change in {what}")
        for remark in self._remarks:
            self.progress.warn(remark)

    def _install_by_bisection(
        self, done: list[Line], wanted: list[Line], *, is_part: bool = False
    ) -> dict[Line, str]:
        """Install all the lines that can be installed, and return each bad line with its cause.

        What fails is halved until the bad lines stand alone. `done` grows, and is asked for again each time,
        so that a later line cannot undo an earlier one.
        """
        outcome = self._pip([*done, *wanted], is_part or bool(done))
        if outcome.ok:
            done += wanted
            return {}
        if outcome.timed_out:
            raise GivenUp(f"it took over {duration(INSTALL_SECONDS)}")
        if _NO_ANSWER.search(outcome.output) and not any(line.is_option for line in done + wanted):
            raise GivenUp("a package index does not answer")
        if len(wanted) == 1:
            return {
                wanted[0]: outcome.last_line("ERROR: ", "error: ", "pip: error: ", "__main__.py: error: ")
            }
        halves = wanted[: len(wanted) // 2], wanted[len(wanted) // 2 :]
        return {
            line: cause
            for half in halves
            for line, cause in self._install_by_bisection(done, half, is_part=True).items()
        }

    def _pip(self, lines: list[Line], is_part: bool) -> Outcome:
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
            pip: list[str | Path] = [self.venv / "bin/python", "-I", "-m", "pip", "install", *options]
            outcome = self.progress.run(pip, until=self.until, cwd=control.path("notebooks"))
        for settings in self.venv.glob("src/*/.git/config"):  # a fork gets these, and must get no secret
            replace_content(settings, _GIT_CREDENTIALS.sub(rb"\1", settings.read_bytes()))
        for said in map(str.strip, outcome.output.splitlines()):
            if (
                said.startswith(SIMULATOR_WARNING)
                and (remark := said.removeprefix(SIMULATOR_WARNING)) not in self._remarks
            ):
                self._remarks.append(remark)
        return outcome

    def _warn_of(self, failed: dict[Line, str]) -> None:
        for line, cause in list(failed.items())[:MAX_WARNINGS]:
            shown = re.sub(r"(?<=://)[^/]*@", "", line.text)[:100]
            self.progress.warn(
                f"pip could not install {shown} ({_places([line])}): {cause}. "
                "The other lines were not affected. See the log; the next start tries it again."
            )
        if rest := list(failed)[MAX_WARNINGS:]:
            self.progress.warn(f"{_places(rest)} could not be installed either. See the log.")


def forget_receipts(venv: Path) -> None:
    """Have pip look at the recipe's packages again, though their text is unchanged."""
    for receipt in venv.glob("podbay-*.json"):
        receipt.unlink()


def _places(lines: list[Line]) -> str:
    """Say where lines are, such as `requirements.txt, lines 1, 4`."""
    places = []
    for file in dict.fromkeys(line.file for line in lines):
        numbers = [str(line.number) for line in lines if line.file == file]
        shown = ", ".join(numbers[:50]) + (" and more" if numbers[50:] else "")
        name = os.path.relpath(file, control.path("notebooks"))
        places.append(str(EXTRA) if file == EXTRA else f"{name}, line{'s' if numbers[1:] else ''} {shown}")
    return "; ".join(places)


def _read_receipt(receipt: Path, digest: str) -> tuple[list[int], list[str]] | None:
    """Read which lines the last install of this very text left out, and the simulator's remarks on it."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        recorded = json.loads(receipt.read_text())
        if recorded["digest"] == digest:
            return [int(n) for n in recorded["left"]], [str(remark) for remark in recorded["remarks"]]
    return None
