"""Which Python a repository asks for, outside an environment.yml."""

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet

from podbay_toolkit.environment_files.requirements import logical_lines
from podbay_toolkit.environment_files.text import BrokenFile, read_text

USUAL = "3.12"
PREFERRED = (USUAL, "3.13", "3.14", "3.11", "3.10", "3.9", "3.8", "3.7", "3.6")


@dataclass(frozen=True)
class PythonWish:
    """The versions that one line of a file allows."""

    file: Path
    line: int
    versions: SpecifierSet

    @classmethod
    def for_version(cls, file: Path, line: int, version: str) -> "PythonWish":
        """Ask for a version such as 3 or 3.10. Its third number is left open."""
        return cls(file, line, SpecifierSet(f"=={'.'.join(version.split('.')[:2])}.*"))

    def allows(self, version: str) -> bool:
        """Say whether some release of a version such as 3.9 would do."""
        return allows_any_release(self.versions, version)

    def choose(self) -> str:
        """Pick the version to install, or raise `BrokenFile`."""
        later = (f"3.{minor}" for minor in range(15, 30))
        if chosen := next(filter(self.allows, (*PREFERRED, *later)), None):
            return chosen
        cause = f"it asks for Python {self.versions}, and kernels need {PREFERRED[-1]} or later"
        raise BrokenFile(self.file, self.line, cause)


def allows_any_release(versions: SpecifierSet, series: str) -> bool:
    """Say whether a specifier allows some release in a series such as 2.0."""
    return any(versions.contains(f"{series}.{patch}") for patch in range(40))


def read_runtime(file: Path) -> PythonWish:
    """Read a runtime.txt."""
    number, text = next(iter(logical_lines(read_text(file))), (1, ""))
    if found := re.fullmatch(r"(?:python[- ]?)?(\d+(?:\.\d+)*)(?:\.[x*])?", text, re.IGNORECASE):
        return PythonWish.for_version(file, number, found[1])
    if re.match(r"r\b", text, re.IGNORECASE):
        raise BrokenFile(file, number, "it asks for R, which only r-irkernel in an environment.yml gives")
    raise BrokenFile(file, number, "it must name a version, such as python-3.11")
