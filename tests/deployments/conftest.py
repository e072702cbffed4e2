import pytest

from tests.agent.control_plane import eventually
from tests.support.installation import running_podbay


@pytest.fixture(scope="module")
def running():
    with running_podbay("docker") as podbay:
        yield podbay


@pytest.fixture
def podbay(running):
    yield running
    running.api.clear()
    eventually(lambda: running.api.ipus_free() == 16, "all IPUs to be free")
