"""Reads a Pipfile or a Pipfile.lock into lines for pip. Development packages count too, as on Binder."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from podbay_toolkit.environment_files.python_version import PythonWish
from podbay_toolkit.environment_files.requirements import Line, from_own_folder
from podbay_toolkit.environment_files.text import expecting, line_of, parse_json, parse_toml, read_text

PYPI = ("pypi.org", "pypi.python.org")  # left out, so that the operator's mirror of it applies
MARKERS = ("os_name", "sys_platform", "platform_machine", "platform_system", "python_version")


def read(file: Path) -> tuple[list[Line], PythonWish | None]:
    """Read the packages and the Python that it asks for, or raise `BrokenFile`."""
    text = read_text(file)
    if file.suffix == ".lock":
        content, sections, sources = parse_json(file, text), ("default", "develop"), "sources"
        with expecting(file, text, "_meta", "in the file, as pipenv writes it"):
            settings = dict(content["_meta"])
    else:
        settings = content = parse_toml(file, text)
        sections, sources = ("packages", "dev-packages"), "source"

    lines = []
    with expecting(file, text, sources, "a list of indexes, each with a url"):
        for position, source in enumerate(settings.get(sources, [])):
            if urlsplit(url := source["url"]).hostname not in PYPI:
                option = "--extra-index-url" if position else "--index-url"
                lines.append(Line(file, line_of(text, url), f"{option} {url}"))
    for section in sections:
        with expecting(file, text, section, "a table of packages"):
            entries = list(content.get(section, {}).items())
        for name, entry in entries:
            with expecting(file, text, name, 'a version such as "*" or "==1.0", or a table'):
                requirement = _requirement(name, {"version": entry} if isinstance(entry, str) else entry)
            lines.append(from_own_folder(Line(file, line_of(text, name), requirement)))
    with expecting(file, text, "requires", 'a table with a python_version such as "3.11"'):
        requires = settings.get("requires", {})
        version = requires.get("python_version") or requires.get("python_full_version")
        return lines, PythonWish.for_version(file, line_of(text, "requires"), version) if version else None


def _requirement(name: str, entry: dict[str, Any]) -> str:
    extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    if (location := entry.get("path") or entry.get("file")) and "://" not in location:
        path = location if location.startswith((".", "/")) else f"./{location}"
        return f"{'-e ' if entry.get('editable') else ''}{path}{extras}"
    if "git" in entry:
        location = f"git+{entry['git'].removeprefix('git+')}"
        location += f"@{entry['ref']}" if "ref" in entry else ""
        location += f"#subdirectory={entry['subdirectory']}" if "subdirectory" in entry else ""
    version = entry.get("version", "*").strip()
    wanted = f" @ {location}" if location else "" if version == "*" else version
    markers = [f"{marker} {entry[marker]}" for marker in MARKERS if marker in entry]
    markers += [f"({entry['markers']})"] if entry.get("markers") else []
    return f"{name}{extras}{wanted}" + (f" ; {' and '.join(markers)}" if markers else "")
