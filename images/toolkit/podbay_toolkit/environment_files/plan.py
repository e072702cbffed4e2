"""Finds the files that say what to install, in repo2docker's folders and order of precedence."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from podbay_toolkit.environment_files import conda_file, pipfile, pyproject, requirements
from podbay_toolkit.environment_files.conda_file import CondaFile
from podbay_toolkit.environment_files.python_version import PythonWish, read_runtime
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.environment_files.text import BrokenFile, read_text

BINDER_FOLDERS = ("binder", ".binder")

_FOR_A_CONTAINER = (
    "List its packages in apt.txt and requirements.txt, and its commands in postBuild; "
    "or build it yourself, and choose that image."
)
_FOR_R = "List r-irkernel and its packages, such as r-ggplot2, in an environment.yml."
_FOR_JULIA = "List julia in an environment.yml, and install its packages in postBuild."
_FOR_ANOTHER_TOOL = "List its packages in an environment.yml."
NOT_OBEYED = {
    **dict.fromkeys(("Dockerfile", ".devcontainer", ".devcontainer.json"), _FOR_A_CONTAINER),
    **dict.fromkeys(("install.R", "DESCRIPTION"), _FOR_R),
    **dict.fromkeys(("Project.toml", "JuliaProject.toml"), _FOR_JULIA),
    **dict.fromkeys(("default.nix", "pixi.toml", "conda-lock.yml"), _FOR_ANOTHER_TOOL),
    "poetry.lock": "For its exact versions, write a requirements.txt with `poetry export`.",
}


@dataclass(frozen=True)
class Script:
    """A postBuild or a start."""

    file: Path
    text: str


@dataclass
class Plan:
    """All that a repository's files ask for."""

    top: Path
    files: list[Path] = field(default_factory=list)  # that are used
    warnings: list[str] = field(default_factory=list)
    apt: list[Line] = field(default_factory=list)
    conda: CondaFile | None = None
    python: PythonWish | None = None  # unless `conda` decides
    pip: list[Line] = field(default_factory=list)
    package_definition: str = ""  # of the repository's own package, which is installed again if it changes
    post_build: Script | None = None
    start: Script | None = None

    def name_of(self, file: Path) -> str:
        return os.path.relpath(file, self.top)

    @contextmanager
    def using(self, file: Path) -> Iterator[None]:
        """Note that the block reads a file. If that is broken, it is a warning and costs no other."""
        try:
            yield
        except BrokenFile as broken:
            self.warnings.append(self.explain(broken))
        except RecursionError:
            self.warnings.append(self.explain(BrokenFile(file, 0, "it is nested too deeply")))
        else:
            self.files.append(file)

    def explain(self, broken: BrokenFile) -> str:
        place = f", line {broken.line}" if broken.line else ""
        return f"{self.name_of(broken.file)}{place}: {broken.cause}. Nothing in it was used; correct it."


def read(top: Path, requirements_file: str) -> Plan:
    """Read a repository. A `requirements_file` that the recipe names replaces its lists for Python."""
    plan = Plan(top)
    folder, *others = [top / name for name in BINDER_FOLDERS if (top / name).is_dir()] or [top]
    if others:
        plan.warnings.append("There is both a binder and a .binder folder. Only binder was read; remove one.")
    for name, remedy in NOT_OBEYED.items():
        if (file := (top if name.startswith(".devcontainer") else folder) / name).exists():
            plan.warnings.append(f"Podbay cannot obey {plan.name_of(file)}. {remedy}")

    if file_of_apt := _first(folder, "apt.txt"):
        with plan.using(file_of_apt):
            plan.apt = _read_apt(file_of_apt)
    if requirements_file:
        _add_requirements(plan, requirements_file)
    else:
        _add_python_packages(plan, folder)
    if not plan.conda and (runtime := _first(folder, "runtime.txt")):
        with plan.using(runtime):
            plan.python = read_runtime(runtime)
    plan.post_build, plan.start = _script(plan, folder / "postBuild"), _script(plan, folder / "start")
    return plan


def read_only_requirements(top: Path, requirements_file: str) -> Plan:
    """Read one requirements file and nothing else, for an environment that was made from no more."""
    plan = Plan(top)
    if requirements_file or (top / "requirements.txt").is_file():
        _add_requirements(plan, requirements_file or "requirements.txt")
    return plan


def _first(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _read_apt(file: Path) -> list[Line]:
    lines = requirements.logical_lines(read_text(file))
    return [Line(file, number, name) for number, text in lines for name in text.replace(",", " ").split()]


def _add_requirements(plan: Plan, name: str) -> None:
    if (file := plan.top / name.lstrip("/")).is_file():
        with plan.using(file):
            plan.pip += requirements.read(file)
    else:
        plan.warnings.append(
            f"The requirements file {name} is not in the workspace, so nothing was installed "
            "from it. Correct its path in the workspace's settings."
        )


def _add_python_packages(plan: Plan, folder: Path) -> None:
    if file := _first(folder, "environment.yml", "environment.yaml"):
        with plan.using(file):
            plan.conda = conda_file.read(file)
            plan.pip = plan.conda.pip
    elif file := _first(folder, "Pipfile.lock", "Pipfile"):
        with plan.using(file):
            plan.pip, plan.python = pipfile.read(file)
    elif file := _first(folder, "requirements.txt"):
        _add_requirements(plan, plan.name_of(file))
        if folder == plan.top:
            _add_own_package(plan)
    elif file := _first(folder, "uv.lock"):
        with plan.using(file):
            plan.python = pyproject.read(folder / "pyproject.toml").python
            plan.pip = pyproject.read_uv_lock(file)
    elif folder == plan.top:
        _add_own_package(plan)


def _add_own_package(plan: Plan) -> None:
    """Add the repository itself, editable. Its dependencies come first, in case it cannot be built."""
    definition = _first(plan.top, "setup.py")
    if file := _first(plan.top, "pyproject.toml"):
        with plan.using(file):
            project = pyproject.read(file)
        if file not in plan.files:  # it is broken, and pip would fail on it too
            return
        plan.pip += project.dependencies
        plan.python = project.python
        definition = file if project.is_package else definition
        if file == definition or not (project.dependencies or project.python):
            plan.files.remove(file)
    if definition:
        with plan.using(definition):
            parts = (_first(plan.top, name) for name in ("pyproject.toml", "setup.py", "setup.cfg"))
            plan.package_definition = "".join(read_text(part) for part in parts if part)
            plan.pip.append(Line(definition, 1, "-e ."))


def _script(plan: Plan, file: Path) -> Script | None:
    if file.is_file():
        with plan.using(file):
            return Script(file, read_text(file))
    return None
