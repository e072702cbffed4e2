"""The conda environment below a workspace's virtual one, for an environment.yml or another Python."""

import json
import re
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from podbay_toolkit import micromamba
from podbay_toolkit.drafts import replace_content
from podbay_toolkit.environment_files import python_version
from podbay_toolkit.environment_files.conda_file import CondaFile, package_name
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.setup import failures
from podbay_toolkit.setup.conda_dates import Dated, dormant_since, find_bounds
from podbay_toolkit.setup.conda_solver import FOR_KERNELS, Choice, Solver
from podbay_toolkit.setup.environment import library_name
from podbay_toolkit.setup.failures import GivenUp, name_of
from podbay_toolkit.setup.receipts import Receipt
from podbay_toolkit.setup.sdk import Sdk
from podbay_toolkit.setup.steps import Progress

_SHEBANG = re.compile(rb"#!/\S*/bin/python[\d.]*\n")


@dataclass(frozen=True)
class Foundation:
    """What is fixed when the environment is made, until a reset."""

    prefix: str  # conda's files hold it, so they work nowhere else
    python_version: str
    has_sdk: bool
    warnings: list[str] = field(default_factory=list)


class CondaEnvironment:
    """Lies in the virtual environment's folder, and so goes wherever that does."""

    def __init__(self, venv: Path) -> None:
        self.prefix = venv / "conda"
        self.python = self.prefix / "bin/python"
        self._record = self.prefix / "podbay-foundation.json"

    @property
    def foundation(self) -> Foundation | None:
        """It is None unless the environment was finished, in this very place."""
        try:
            found = Foundation(**json.loads(self._record.read_text()))
        except (OSError, TypeError, ValueError):
            return None
        return found if found.prefix == str(self.prefix) and self.python.exists() else None

    def install(self, wanted: CondaFile, progress: Progress, until: float) -> bool:
        """Make or update the environment, and say whether all of the file is there. Failures are warnings."""
        name = name_of(wanted.file)
        facts = [wanted.channels, [line.text for line in wanted.packages]]
        receipt = Receipt(self.prefix / "podbay-receipt.json", facts)
        if self.foundation and (noted := receipt.read()):
            progress.log(f"No change in {name}")
            warnings = noted["warnings"]
        else:
            progress.log(f"Installing {name} with micromamba")
            receipt.forget()
            solver = Solver(wanted, self.prefix, progress, until)
            try:
                self._install(wanted, solver)
            except GivenUp as cause:
                progress.warn(f"micromamba could not install {name}: {cause}. See the log, then start again.")
                return False
            finally:
                shutil.rmtree(micromamba.variables_for(self.prefix)["MAMBA_ROOT_PREFIX"], ignore_errors=True)
            warnings = failures.warnings_for(
                solver.failed, "micromamba", "correct the line, or reset the environment"
            )
            if solver.lost_channels:
                channels = ", ".join(re.sub(r"(?<=://)[^/]*@", "", each) for each in solver.lost_channels)
                warnings.insert(
                    0, f"{name} names {channels}, which did not answer. The next start asks again."
                )
            else:
                receipt.write(warnings=warnings)
        foundation = self.foundation
        assert foundation
        progress.warn(*foundation.warnings, *warnings)
        return not warnings

    def _install(self, wanted: CondaFile, solver: Solver) -> None:
        sdk, foundation = Sdk(), self.foundation
        choice = solver.choose(_choices(wanted, sdk, foundation))
        lines = [
            line for line in solver.lines if not (choice.has_sdk and sdk.provides(package_name(line.text)))
        ]
        dated = None if foundation else self._create_dated(wanted, solver, choice, lines)
        if not dated:
            if not foundation:
                shutil.rmtree(self.prefix, ignore_errors=True)
            outcome = solver.run("install" if foundation else "create", choice, lines)
            if not outcome.ok:
                raise GivenUp(outcome.last_line("critical libmamba "))
        self._use_workspaces_python()
        if not foundation:
            self._finish(name_of(wanted.file), sdk, dated, has_sdk=choice.has_sdk)

    def _create_dated(
        self, wanted: CondaFile, solver: Solver, choice: Choice, lines: list[Line]
    ) -> Dated | None:
        """Make a dormant repository's environment with the versions of its time, if they can be had."""
        committed = dormant_since(wanted.file)
        if not committed or not (dated := find_bounds(solver, choice, lines, committed)):
            return None
        shutil.rmtree(self.prefix, ignore_errors=True)
        outcome = solver.run("create", choice.held_to(dated.bounds), lines)
        solver.write_settings(choice)  # without the bounds, which must not stop a person's own upgrade
        return dated if outcome.ok else None

    def _finish(self, name: str, sdk: Sdk, dated: Dated | None, *, has_sdk: bool) -> None:
        library = library_name(self.python.resolve())
        version, warnings = library.removeprefix("python"), []
        if has_sdk:  # after conda's own packages
            lines = "".join(f"import site; site.addsitedir({folder!r})\n" for folder in sdk.site_packages)
            (self.prefix / "lib" / library / "site-packages/podbay-image.pth").write_text(lines)
        else:
            needs = ", ".join([f"Python {sdk.python_version}", *sdk.conda_pins()])
            warnings.append(
                f"This workspace has Python {version} as {name} asks, so {sdk.description} and the image's "
                f"other packages were given up. They need {needs}. "
                "To have them, allow that in the file, and reset the environment."
            )
        if dated:
            warnings.append(
                f"The repository's last commit is over a year old, so {name} was installed with the versions "
                f"of {dated.day:%B %Y}. For the newest, make any change in it, and reset the environment."
            )
        foundation = Foundation(str(self.prefix), version, has_sdk, warnings)
        replace_content(self._record, json.dumps(asdict(foundation)).encode())

    def _use_workspaces_python(self) -> None:
        """Make commands such as `streamlit` run on the workspace's Python, to see pip's packages."""
        for script in (self.prefix / "bin").iterdir():
            is_small_file = script.is_file() and not script.is_symlink() and script.stat().st_size < 2**16
            if is_small_file and (found := _SHEBANG.match(text := script.read_bytes())):
                replace_content(script, b"#!/usr/bin/env python\n" + text[found.end() :])


def _choices(wanted: CondaFile, sdk: Sdk, foundation: Foundation | None) -> list[Choice]:
    """List the ways to make the environment, with the one that keeps the SDK first."""
    with_sdk = Choice([f"python={sdk.python_version}"], sdk.conda_pins(), has_sdk=True)
    if foundation:
        return [
            with_sdk if foundation.has_sdk else Choice([f"python={foundation.python_version}", *FOR_KERNELS])
        ]
    pythons = (f"python={python_version.USUAL}", f"python>={python_version.PREFERRED[-1]}")
    without_sdk = [Choice([python, *FOR_KERNELS]) for python in pythons]
    return without_sdk if any(map(sdk.is_ruled_out_by, wanted.pip)) else [with_sdk, *without_sdk]
