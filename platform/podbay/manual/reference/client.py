"""Every `podbay` command, from the same text as its `--help`."""

import html
import inspect
import re
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from podbay.cli.main import commands
from podbay.manual.reference.markup import table


def markdown() -> str:
    """Write a section for each panel of `podbay --help`, with a subsection for each command."""
    root = typer.main.get_command(commands())
    assert isinstance(root, TyperGroup)
    panels: dict[str, list[str]] = {}
    for name, command in root.commands.items():
        panel = "Administration" if name == "admin" else str(vars(command)["rich_help_panel"])
        panels.setdefault(panel, []).extend(_describe(f"podbay {name}", command))
    return "\n\n".join(part for panel, parts in panels.items() for part in (f"## {panel}", *parts))


def _describe(name: str, command: Any) -> Iterator[str]:
    """Yield a command's heading, help and options; or those of each command in a group."""
    if isinstance(command, TyperGroup):
        for word, subcommand in command.commands.items():
            yield from _describe(f"{name} {word}", subcommand)
        return
    context = typer.Context(command)
    usage, rows = [name], []
    for parameter in command.params:
        form, meaning = parameter.get_help_record(context)
        if form == "--json":
            usage.append("[--json]")
        elif parameter.param_type_name == "option":
            rows.append([f"`{_without_python_types(form, 'VALUE')}`", html.escape(meaning)])
        else:
            usage.append(_argument_usage(parameter))
            choices = _without_python_types(form.partition(" ")[2], "")
            if parameter.help or choices:  # any other argument's name says all
                argument = f"{parameter.name.upper()} {choices}".strip()
                rows.append([f"`{argument}`", html.escape(meaning.removesuffix("[required]"))])
    yield f"### {name}"
    yield f"`{' '.join(usage)}`"
    yield html.escape(inspect.cleandoc(command.help))
    yield table(["Takes", "Meaning"], rows)


def _argument_usage(argument: Any) -> str:
    """Write an argument as a usage line does: `NAME`, `[NAME]` if it is optional, `NAME...` if it repeats."""
    name = argument.name.upper() + ("..." if argument.nargs == -1 else "")
    return name if argument.required else f"[{name}]"


def _without_python_types(form: str, placeholder: str) -> str:
    """Replace what Typer writes for a value, such as `<list[str]>`, by its choices or a placeholder."""
    form = re.sub(r"<(?:list\[)?([\w-]+(?:\|[\w-]+)+)\]?>", r"\1", form)
    return re.sub(r"<.*>", placeholder, form)
