import pytest

from tests.agent.harness import BUBBLEWRAP
from tests.lab.visit import Visit
from tests.support.installation import running_podbay


@pytest.fixture(scope="package")
def podbay():
    with running_podbay(BUBBLEWRAP) as podbay:
        yield podbay


@pytest.fixture
def visit(podbay, page):
    """A signed-in browser. An error in the extension's own scripts fails the test."""
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack or ""))
    yield Visit(podbay, page)
    podbay.api.clear()
    assert not [
        error for error in errors if "/podbay/static/" in error.partition("\n    at ")[2].split("\n")[0]
    ]
