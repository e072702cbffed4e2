"""Holds a dormant repository's conda packages to the versions of its time.

An environment.yml that names no versions meant those of its day, and their successors break its notebooks.
micromamba cannot solve as of a date, so each Python package gets an upper bound.
"""

import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from packaging.version import InvalidVersion, Version

from podbay_toolkit import control
from podbay_toolkit.environment_files.conda_file import package_name
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.setup.conda_solver import FOR_KERNELS, Build, Choice, Solver

DORMANT_AFTER = timedelta(days=365)
# If the versions of one day do not go together, those of a later one may.
DELAYS = [timedelta(days=days) for days in (0, 90, 180, 365, 730)]
ALWAYS_NEWEST = {"certifi", "pytz", "python-tzdata"}  # they hold facts about the world
OLDEST_BESIDE_THE_IMAGE = {"numpy": Version("1.23")}  # the image's Matplotlib refuses an older one


@dataclass(frozen=True)
class Dated:
    """Upper bounds that can be met, and the day whose versions they allow."""

    day: datetime
    bounds: list[str]


def dormant_since(file: Path) -> datetime | None:
    """Give the time of the workspace's last commit, if that is long ago and the file is as it was then."""
    top = control.path("notebooks")

    def git(*arguments: str | Path) -> str:
        program = control.path("toolkit") / "tools/git"
        command = [program, "--no-optional-locks", f"--git-dir={top / '.git'}", *arguments]
        return subprocess.run(command, cwd=top, capture_output=True, text=True).stdout.strip()

    seconds = git("log", "-1", "--no-show-signature", "--format=%ct")
    if not seconds.isdigit() or git("status", "--porcelain", "--ignored", "--untracked-files", "--", file):
        return None
    committed = datetime.fromtimestamp(int(seconds), UTC)
    return committed if _is_long_ago(committed) else None


def find_bounds(solver: Solver, choice: Choice, lines: list[Line], committed: datetime) -> Dated | None:
    """Find the bounds nearest to a commit. None means that there are none, or that none would matter."""
    named = {package_name(line.text): line.text for line in lines}
    if set(named) <= {"python", *FOR_KERNELS} or not (newest := solver.solve(choice, lines)):
        return None
    python = Version(newest["python"].version)
    # What is older than the Python was never tried on it. Each October brings one, and 2020's was 3.9.
    earliest = max(committed, datetime(2011 + python.minor, 10, 1, tzinfo=UTC))
    # Today's Lab needs today's kernel. Old packages import pkg_resources, which today's setuptools lacks.
    kernel = solver.solve(Choice([f"python={python}", *FOR_KERNELS]), [])
    exempt = ALWAYS_NEWEST | set(kernel) - {"setuptools"}
    names = [name for name, build in newest.items() if build.needs_python and name not in exempt]
    if set(names) <= {"setuptools"}:
        return None
    builds = defaultdict(list)
    for build in solver.search(choice, [named.get(name, name) for name in names]):
        builds[build.name].append(build)

    floors = OLDEST_BESIDE_THE_IMAGE if choice.has_sdk else {}
    for day in filter(_is_long_ago, (earliest + delay for delay in DELAYS)):
        versions = {name: version_of(day, each, python) for name, each in builds.items()}
        bounds = [
            _up_to_series(name, max(version, floors.get(name, version)))
            for name, version in versions.items()
            if version
        ]
        bounds.append(f"python {python.major}.{python.minor}.*")
        if solved := solver.solve(choice.held_to(bounds), lines):
            compared = set(names) & set(solved) - {"setuptools"}
            is_older = any(solved[name].version != newest[name].version for name in compared)
            return Dated(day, bounds) if is_older else None
    return None


def version_of(day: datetime, builds: list[Build], python: Version) -> Version | None:
    """Give a package's newest version on a day, or the first after it that was built for this Python."""
    released, usable = [], []
    for build in builds:
        try:
            version = Version(build.version)
        except InvalidVersion:
            continue
        if build.timestamp <= day.timestamp():
            released.append(version)
        tag = re.search(r"py(\d{2,3})", build.tag)
        if not tag or tag[1] == f"{python.major}{python.minor}":
            usable.append(version)
    return min((version for version in usable if not released or version >= max(released)), default=None)


def _up_to_series(name: str, version: Version) -> str:
    """Allow a version's later bug fixes too."""
    epoch = f"{version.epoch}!" if version.epoch else ""
    return f"{name} <{epoch}{version.major}.{version.minor + 1}.0a0"


def _is_long_ago(moment: datetime) -> bool:
    return moment < datetime.now(UTC) - DORMANT_AFTER
