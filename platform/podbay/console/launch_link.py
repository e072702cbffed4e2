"""Reads a launch link into the first values of the form for a new workspace."""

import re
from dataclasses import dataclass, field
from typing import Any

from django.http import QueryDict

from podbay.accounts.models import User
from podbay.accounts.people import reach_of
from workspaces.catalog import gallery
from workspaces.errors import Refusal
from workspaces.models import MachineType, Project, Workspace
from workspaces.policy import policy
from workspaces.recipes.repository import read_repository, without_credentials
from workspaces.recipes.templates import Template

ADDRESSES = ("repository", "pip_packages")
FIELDS = (
    *("template", "name", "repository", "ref", "machine_type", "image"),
    *("requirements_file", "pip_packages", "interface", "project", "time_limit_seconds"),
)
MOST_NAMED = 20


@dataclass
class LaunchLink:
    template: Template | None
    fields: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # a sentence for each part that was not used

    def initial(self) -> dict[str, Any]:
        """Give the form's first values: the link's, or else its template's, or else the defaults."""
        values: dict[str, Any] = {
            "machine_type": policy.default_machine_type,
            "image": policy.default_image,
            "interface": "lab",
        }
        if template := self.template:
            values |= {"name": template.title, "machine_type": template.machine_type, "image": template.image}
        if repository := self.fields.get("repository"):
            values["name"] = repository.rstrip("/").rpartition("/")[2].removesuffix(".git")[:100]
        values |= self.fields
        if seconds := self.fields.get("time_limit_seconds"):
            values["time_limit_seconds"] = int(seconds)
        return values

    def earlier_workspace(self, user: User) -> Workspace | None:
        """Find the person's newest workspace with this link's files, and with any name and project in it."""
        given = self.fields
        try:
            pasted = given.get("repository", ""), given.get("ref", ""), reach_of(user)
            source, over_ssh = read_repository(*pasted), read_repository(*pasted, has_ssh_key=True)
        except Refusal:  # the form will say why
            return None
        alike: dict[str, object] = {name: given[name] for name in ("name", "project") if name in given}
        if self.template:
            alike["template"] = self.template.slug
        elif source.address or "name" in alike:
            alike |= {"repository__in": [source.address, over_ssh.address]}
            alike |= {"ref": source.ref} if source.ref else {}
        else:
            return None
        return Workspace.objects.visible_to(user).filter(owner=user, **alike).with_sessions().first()


def read_launch_link(query: QueryDict, user: User) -> LaunchLink:
    """Read a launch link's query."""
    link = LaunchLink(gallery.offered().get(query.get("template", "")))
    for name in query:
        if not (values := list(dict.fromkeys(filter(None, query.getlist(name))))):
            continue
        value = "\n".join(values) if name == "pip_packages" else values[-1]
        if name == "machine_type":
            value = next((each for each in _machine_types() if each.lower() == value.lower()), value)
        if name == "project":
            found = list(Project.objects.open_to(user).called(value))
            value = str(found[0].id) if len(found) == 1 else ""
        if len(values) > 1 and name in FIELDS and name != "pip_packages":
            link.left_out.append(f"It gives {name} more than once, and the last was taken.")
        if problem := _why_unusable(name, value, link.template):
            link.left_out.append(problem)
        elif name != "template":
            link.fields[name] = without_credentials(value) if name in ADDRESSES else value
    del link.left_out[MOST_NAMED:]
    return link


def _machine_types() -> list[str]:
    return list(MachineType.objects.filter(enabled=True).values_list("name", flat=True))


def _why_unusable(name: str, value: str, template: Template | None) -> str:
    if name not in FIELDS:
        return f"A launch link has no field “{without_credentials(name)[:40]}”."
    if name == "template" and not template:
        return f"The gallery has no template “{value[:40]}”."
    if name in ("repository", "ref") and template:
        return f"The template has its own files, so the {name} was left out."
    if name == "machine_type" and value not in _machine_types():
        return f"There is no machine type “{value[:40]}” here."
    if name == "project" and not value:
        return "Its project is not one that you work in. Ask for an invitation, or give the project's id."
    if name == "time_limit_seconds" and not re.fullmatch("[0-9]{2,9}", value):
        return f"The time limit “{value[:40]}” is not a number of seconds, from 10."
    if name == "interface" and value not in Workspace.Interface.values:
        return f"There is no interface “{value[:40]}”."
    return ""
