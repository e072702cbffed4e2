"""The requirements file's path, and extra pip packages."""

import re
import shlex

from packaging.requirements import InvalidRequirement, Requirement

from workspaces.errors import Invalid
from workspaces.recipes.text import read_line, read_path

MAX_PACKAGES = 100
MAX_PACKAGE_LENGTH = 500

_URL_OR_PATH = re.compile(r"(git\+)?https?://\S+|\.(/\S*)?(\[[\w,-]+\])?")
_PIP_COMMAND = re.compile(r"^[!%]?(python3? -m )?pip3? install\s+")
_COMMENT = re.compile(r"(^|\s)#.*")
_CREDENTIALS = re.compile(r"://[^/\s]*@")


def read_requirements_path(text: str) -> str:
    """Check the path of a requirements file. Blank stays blank."""
    return read_path(text, field="requirements_file", example="docs/requirements.txt")


def read_packages(items: list[str]) -> list[str]:
    """Check a list of pip packages, and return it without blanks and repeats."""
    if len(items) > MAX_PACKAGES:
        raise _bad(f"There are more than {MAX_PACKAGES} packages.", "Put them in a requirements file.")
    packages = [read_line(item, field="pip_packages", limit=MAX_PACKAGE_LENGTH) for item in items]
    for package in filter(None, packages):
        if _CREDENTIALS.search(package):
            raise _bad(
                "A package's address holds a user name or password, which everyone in the project would see.",
                "Leave it out, and store it as a secret of the project for that Git server.",
            )
        if package.startswith("-"):
            raise _bad(f"“{package}” is one of pip's options.", "Put options in a requirements file.")
        if not _is_package(package):
            raise _bad(
                f"“{package}” is not a package that pip can read.", "Write it like pandas or pandas==2.2."
            )
    return list(dict.fromkeys(filter(None, packages)))


def split_packages(text: str) -> list[str]:
    """Split text into packages, as people type them: a line each, or as they would follow `pip install`."""
    packages = []
    for raw in text.lstrip("\ufeff").splitlines():
        line = _PIP_COMMAND.sub("", _COMMENT.sub("", raw).strip())
        packages += [line] if _is_package(line) else _words(line)
    return packages


def _words(line: str) -> list[str]:
    try:
        words = shlex.split(re.sub(r",(?=\s|$|[A-Za-z][^\]]*$)", " ", line))
    except ValueError:
        return [line]
    return words if all(_is_package(word) or word.startswith("-") for word in words) else [line]


def _is_package(text: str) -> bool:
    try:
        Requirement(text)
    except (InvalidRequirement, RecursionError):
        return bool(_URL_OR_PATH.fullmatch(text))
    return True


def _bad(detail: str, remedy: str) -> Invalid:
    return Invalid("invalid_pip_packages", detail, remedy, field="pip_packages")
