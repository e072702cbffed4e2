"""Reads a launch link into the first values of the form for a new workspace."""

from dataclasses import dataclass, field

from django.http import QueryDict

from workspaces.catalog import gallery
from workspaces.models import MachineType, Workspace
from workspaces.policy import policy
from workspaces.recipes.repository import without_credentials
from workspaces.recipes.templates import Template

ADDRESSES = ("repository", "pip_packages")
FIELDS = (
    *("template", "name", "repository", "ref", "machine_type", "image"),
    *("requirements_file", "pip_packages", "interface"),
)
MOST_NAMED = 20


@dataclass
class LaunchLink:
    template: Template | None
    fields: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # a sentence for each part that was not used

    def initial(self) -> dict[str, str]:
        """Give the form's first values: the link's, or else its template's, or else the defaults."""
        values = {
            "machine_type": policy.default_machine_type,
            "image": policy.default_image,
            "interface": "lab",
        }
        if template := self.template:
            values |= {"name": template.title, "machine_type": template.machine_type, "image": template.image}
        if repository := self.fields.get("repository"):
            values["name"] = repository.rstrip("/").rpartition("/")[2].removesuffix(".git")[:100]
        return values | self.fields


def read_launch_link(query: QueryDict) -> LaunchLink:
    """Read a launch link's query."""
    link = LaunchLink(gallery.offered().get(query.get("template", "")))
    for name in query:
        if not (values := list(dict.fromkeys(filter(None, query.getlist(name))))):
            continue
        value = "\n".join(values) if name == "pip_packages" else values[-1]
        if name == "machine_type":
            value = next((each for each in _machine_types() if each.lower() == value.lower()), value)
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
    if name == "interface" and value not in Workspace.Interface.values:
        return f"There is no interface “{value[:40]}”."
    return ""
