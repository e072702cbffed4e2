"""Reads a pyproject.toml, and has uv turn the uv.lock beside it into lines for pip."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet

from podbay_toolkit.environment_files.python_version import PythonWish
from podbay_toolkit.environment_files.requirements import Line, from_own_folder, logical_lines
from podbay_toolkit.environment_files.text import BrokenFile, expecting, line_of, parse_toml, read_text


@dataclass(frozen=True)
class Project:
    """What a pyproject.toml says of its repository. Many hold only the settings of tools."""

    dependencies: list[Line]
    python: PythonWish | None
    is_package: bool


def read(file: Path) -> Project:
    """Read the file, or raise `BrokenFile`."""
    text = read_text(file)
    content = parse_toml(file, text)
    with expecting(file, text, "project", "a table"):
        project = dict(content.get("project", {}))
    with expecting(file, text, "dependencies", "a list of requirements"):
        wanted = [] + project.get("dependencies", [])  # noqa: RUF005  (text is no list)
        dependencies = [Line(file, line_of(text, each), " ".join(each.split())) for each in wanted]
    with expecting(file, text, "requires-python", 'a range such as ">=3.10"'):
        versions = SpecifierSet(project.get("requires-python", "").strip())
    with expecting(file, text, "tool", "a table"):
        is_poetrys = "name" in content.get("tool", {}).get("poetry", {})
    return Project(
        dependencies,
        python=PythonWish(file, line_of(text, "requires-python"), versions) if versions else None,
        is_package="build-system" in content and (bool(project) or is_poetrys),
    )


def read_uv_lock(file: Path) -> list[Line]:
    """Give the locked packages. pip installs them, since uv's own install would replace the SDK's torch."""
    text = read_text(file)
    parse_toml(file, text)
    options = ["--frozen", "--offline", "--no-cache", "--no-hashes", "--no-header", "--no-annotate"]
    with tempfile.TemporaryDirectory() as folder:  # uv reads nothing but UTF-8
        Path(folder, "uv.lock").write_text(text)
        Path(folder, "pyproject.toml").write_text(read_text(file.with_name("pyproject.toml")))
        command = [str(Path(sys.prefix, "bin/uv")), "export", *options]
        export = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if export.returncode:
        raise BrokenFile(file, 0, " ".join(export.stderr.split()).removeprefix("error: ")[:300].rstrip("."))
    return [
        from_own_folder(Line(file, line_of(text, f'\nname = "{each.partition("==")[0]}"') + 1, each))
        for _, each in logical_lines(export.stdout)
    ]
