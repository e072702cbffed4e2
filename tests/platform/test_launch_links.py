"""What a launch link asks for is in the form, or is named above it."""

import pytest

from workspaces.errors import Invalid
from workspaces.projects import workspaces
from workspaces.recipes.repository import Reach
from workspaces.recipes.templates import all_templates

TEMPLATE = next(iter(all_templates()))


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("repo=o/r", "no field “repo”"),
        ("<b>=1", "no field “&lt;b&gt;”"),
        ("template=absent", "no template “absent”"),
        (f"template={TEMPLATE}&repository=o/r", "the repository was left out"),
        ("machine_type=IPUx3", "no machine type “IPUx3”"),
        ("interface=vscode", "no interface “vscode”"),
        ("repository=o/r&ref=a&ref=b", "gives ref more than once"),
    ],
)
def test_what_cannot_be_used_is_named(world, query, says):
    assert says in world.console(world.user()).get(f"/launch?{query}").content.decode()


def test_every_package_is_taken_and_a_machine_type_in_any_case(world):
    page = world.console(world.user()).get("/launch?pip_packages=tqdm&pip_packages=rich&machine_type=ipux1")
    initial = page.context["form"].initial
    assert (initial["pip_packages"], initial["machine_type"]) == ("tqdm\nrich", "IPUx1")
    assert b"was not used" not in page.content


def test_a_template_takes_no_ref(world):
    with pytest.raises(Invalid, match="its own files"):
        workspaces.create({"name": "a", "ref": "v2"}, actor=world.user(), reach=Reach(), template=TEMPLATE)
