"""Repositories for the tests of a workspace's environment."""

from tests.agent.services import commit
from workspaces.protocol import Source

INSTALL_SECONDS = 900  # for what comes from conda-forge, Debian or PyPI
PYPROJECT = '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "own"\nversion = "1"\n'
UV_LOCK = """version = 1
requires-python = ">=3.9"

[[package]]
name = "own"
version = "1"
source = { virtual = "." }
dependencies = [{ name = "six" }]

[[package]]
name = "six"
version = "1.16.0"
source = { registry = "https://index.example/simple" }
wheels = [{ url = "https://index.example/six-1.16.0-py2.py3-none-any.whl" }]
"""


def repository(folder, files):
    commit(folder / "project", files)
    return Source(kind="folder", location=str(folder / "project"))


def recipe(services, files, **more):
    """The keywords of an order that installs from the test's own index."""
    return {"source": repository(services.root, files), "environment": services.index, **more}


def installed(session):
    site = session.files.parent.glob("state/environments/*/lib/*/site-packages/*.dist-info")
    return sorted(folder.name.split("-")[0] for folder in site)
