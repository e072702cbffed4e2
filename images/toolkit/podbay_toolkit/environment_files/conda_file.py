"""Reads an environment.yml into lines, so that one bad package need not cost the others."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from podbay_toolkit.environment_files import requirements
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.environment_files.text import BrokenFile, read_text


@dataclass(frozen=True)
class CondaFile:
    """What conda and pip are to install, and the variables to set."""

    file: Path
    packages: list[Line]
    channels: list[str] = field(default_factory=list)
    pip: list[Line] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def package_name(spec: str) -> str:
    """Give the name in a spec such as `conda-forge::numpy>=1.20`."""
    return re.split(r"[\s=<>!~\[]", spec.rpartition("::")[2], maxsplit=1)[0].lower()


def read(file: Path) -> CondaFile:
    """Read the file, or raise `BrokenFile`."""
    # Nodes, and not values: they know their lines, and leave a version such as 3.10 as it was written.
    try:
        top = yaml.compose(read_text(file), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        raise BrokenFile(file, line, str(error.problem)) from error
    except yaml.YAMLError as error:
        raise BrokenFile(file, 0, str(error).splitlines()[0]) from error
    reader = _Reader(file)
    parts = reader.mapping(top, "the file")
    if "dependencies" not in parts:
        raise BrokenFile(file, 1, "it has no dependencies")
    packages: list[Line] = []
    pip: list[Line] = []
    for entry in reader.sequence(parts["dependencies"], "dependencies"):
        if not isinstance(entry, yaml.MappingNode):
            packages.append(reader.line(entry))
        elif set(nested := reader.mapping(entry, "an entry")) == {"pip"}:
            pip += map(reader.line, reader.sequence(nested["pip"], "pip"))
        else:
            raise reader.broken(entry, "only pip may have a colon after it")
    channels = reader.sequence(parts.get("channels"), "channels")
    variables = reader.mapping(parts.get("variables"), "variables")
    for name, value in variables.items():
        if not name.isidentifier():
            raise reader.broken(value, "a variable's name may have only letters, digits and _")
    return CondaFile(
        file,
        packages=[line for line in packages if line.text],
        channels=[reader.line(channel).text for channel in channels],
        pip=requirements.write_out([requirements.from_own_folder(line) for line in pip if line.text], set()),
        variables={name: reader.line(value).text for name, value in variables.items()},
    )


@dataclass(frozen=True)
class _Reader:
    file: Path

    def mapping(self, node: yaml.Node | None, what: str) -> dict[str, yaml.Node]:
        if node is None or node.value == "":
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self.broken(node, f"{what} must hold names, each with a colon and a value")
        return {self.line(key).text: value for key, value in node.value}

    def sequence(self, node: yaml.Node | None, what: str) -> list[yaml.Node]:
        if node is None or node.value == "":
            return []
        if not isinstance(node, yaml.SequenceNode):
            raise self.broken(node, f"{what} must be a list, with a dash and a space before each entry")
        return list(node.value)

    def line(self, node: yaml.Node) -> Line:
        if not isinstance(node, yaml.ScalarNode):
            raise self.broken(node, "a single name or value belongs here")
        if not (text := " ".join(node.value.split())).isprintable():
            raise self.broken(node, "it has a control character")
        return Line(self.file, node.start_mark.line + 1, text)

    def broken(self, node: yaml.Node, cause: str) -> BrokenFile:
        return BrokenFile(self.file, node.start_mark.line + 1, cause)
