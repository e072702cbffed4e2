"""What an environment must have for the image's simulated SDK to work in it."""

import re
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from podbay_toolkit import control
from podbay_toolkit.environment_files.python_version import allows_any_release
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.setup.environment import library_name


@dataclass(frozen=True)
class Framework:
    """A framework that an image may have."""

    module: str  # the SDK's, by which a person knows it
    conda_names: dict[str, str]  # of the packages that the image has, by their names on PyPI
    limits: tuple[str, ...]  # conda specs, beyond which it breaks


FRAMEWORKS = {
    "torch": Framework("poptorch", {"torch": "pytorch", "torchvision": "torchvision"}, ("numpy >=1.22,<2",)),
    "tensorflow": Framework(
        "tensorflow.python.ipu",
        {"tensorflow": "tensorflow", "keras": "keras", "tensorboard": "tensorboard"},
        ("numpy <1.24", "protobuf <3.21"),
    ),
}


class Sdk:
    """The image's Python and framework."""

    def __init__(self) -> None:
        python, custom = (
            Path(control.sandbox()["image_python"]).resolve(),
            control.sandbox()["custom_site_packages"],
        )
        library = library_name(python)
        self.python_version = library.removeprefix("python")
        self.site_packages = custom or [str(python.parent.parent / "lib" / library / "site-packages")]
        self._framework = next((each for name, each in FRAMEWORKS.items() if self._series_of(name)), None)
        self._conda_names = self._framework.conda_names if self._framework else {}

    @property
    def description(self) -> str:
        """Name it as a person knows it."""
        return (
            f"the simulated SDK, with {self._framework.module}," if self._framework else "the simulated SDK"
        )

    def conda_pins(self) -> list[str]:
        """Give the specs that conda must keep to, for whichever of these packages it installs."""
        pins = [
            f"{conda} {series}.*"
            for name, conda in self._conda_names.items()
            if (series := self._series_of(name))
        ]
        return [*pins, *(self._framework.limits if self._framework else ())]

    def provides(self, conda_name: str) -> bool:
        """Say whether a conda package need not be installed, as the image has it."""
        return any(conda == conda_name and self._series_of(name) for name, conda in self._conda_names.items())

    def is_ruled_out_by(self, line: Line) -> bool:
        """Say whether a line for pip asks for another version of the framework."""
        try:
            wanted = Requirement(line.text)
        except InvalidRequirement:
            return False
        series = wanted.name.lower() in self._conda_names and self._series_of(wanted.name)
        without_builds = SpecifierSet(re.sub(r"\+[\w.]+", "", str(wanted.specifier)))  # such as +cu118
        return bool(series and not allows_any_release(without_builds, series))

    def _series_of(self, name: str) -> str:
        """Give the first two numbers of the image's version of a package, or nothing."""
        found = next(iter(distributions(name=name, path=self.site_packages)), None)
        return ".".join(found.version.split(".")[:2]) if found else ""
