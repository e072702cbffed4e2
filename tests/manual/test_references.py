"""What points to the manual points to something that is there."""

import re

import pytest
from markdown.extensions.toc import slugify

from podbay.settings import names
from tests.agent.harness import CHECKOUT

SOURCE_FOLDERS = ["platform", "workspaces", "images", "notebooks", "deploy", "scripts", "tests"]
TEXT_SUFFIXES = {"", ".py", ".js", ".html", ".toml", ".ipynb", ".md", ".cfg"}


def texts(*folders):
    files = [file for folder in folders for file in (CHECKOUT / folder).rglob("*") if file.is_file()]
    return {file: file.read_text(errors="replace") for file in files if file.suffix in TEXT_SUFFIXES}


def exists(target):
    """Whether a file of the checkout is there, with the heading that follows any #."""
    path, _, anchor = target.partition("#")
    if not (CHECKOUT / path).exists():
        return False
    if not anchor:
        return True
    headings = re.findall(r"^#+ (.*)", (CHECKOUT / path).read_text(), re.MULTILINE)
    return anchor in {slugify(heading, "-") for heading in headings}


def test_pages_that_the_code_names_exist():
    sources = texts(*SOURCE_FOLDERS) | {"compose": (CHECKOUT / "docker-compose.yml").read_text()}
    named = {page for text in sources.values() for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", text)}
    assert "docs/operators/images.md" in named
    assert not [page for page in named if not exists(page)]


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md", "SECURITY.md", "CHANGELOG.md"])
def test_links_from_the_top_of_the_checkout_lead_somewhere(name):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", (CHECKOUT / name).read_text())
    assert links and not [link for link in links if not exists(link)]


def test_every_setting_that_the_manual_or_compose_names_is_known():
    pages = [*texts("docs").values(), (CHECKOUT / "docker-compose.yml").read_text()]
    named = {name for page in pages for name in re.findall(r"PODBAY_([A-Z_]*[A-Z])\b", page)}
    assert not named - names.KNOWN, "add these to platform/podbay/settings/descriptions.toml"


def test_every_described_setting_is_read_somewhere():
    code = [text for file, text in texts("platform", "workspaces", "images").items() if file.suffix == ".py"]
    read = "".join([*code, (CHECKOUT / "docker-compose.yml").read_text()])
    described = {name for section in names.descriptions().values() for name in section}
    assert not [name for name in described - names.FIELDS.keys() if f"PODBAY_{name}" not in read]


def test_the_files_that_the_contributors_page_names_exist():
    page = (CHECKOUT / "docs/architecture.md").read_text()
    named = re.findall(rf"`((?:{'|'.join(SOURCE_FOLDERS)})/[^`]*)`", page)
    assert "workspaces/sessions/kinds.py" in named
    assert not [path for path in named if not exists(path)]
