import pytest

from tests.agent.harness import PLAIN, open_folder, python_for_anyone, running_host
from tests.agent.runtime_parts import IMPLEMENTATIONS, open_parts
from tests.agent.services import Services
from workspaces.filesystem import remove_tree


@pytest.fixture(scope="package")
def shared_hosts(request):
    """One agent per mode serves all the tests that do it no harm."""
    hosts = {}

    def host_for(mode):
        if mode not in hosts:
            context = running_host(mode, PODBAY_HOST_DISK_GRACE_SECONDS="4", HF_TOKEN="the-operators-own")
            hosts[mode] = context.__enter__()
            request.addfinalizer(lambda: context.__exit__(None, None, None))
        return hosts[mode]

    request.addfinalizer(remove_python_for_anyone)
    return host_for


def remove_python_for_anyone():
    if python_for_anyone.cache_info().currsize:
        remove_tree(python_for_anyone()[0])
        python_for_anyone.cache_clear()


@pytest.fixture
def mode():
    """Tests of what differs between runtimes override this. Plain processes work on any machine."""
    return PLAIN


@pytest.fixture
def host(shared_hosts, mode):
    host = shared_hosts(mode)
    yield host
    host.clear()


@pytest.fixture
def own_host(mode):
    """For tests that kill the agent."""
    with running_host(mode) as host:
        yield host


@pytest.fixture(params=IMPLEMENTATIONS)
def parts(request):
    """Each runtime in turn, with its image store, its volume store and its channel."""
    cluster = request.getfixturevalue("shared_cluster") if request.param == "kubernetes" else None
    with open_parts(request.param, cluster) as parts:
        yield parts


@pytest.fixture
def folder():
    path = open_folder()
    yield path
    remove_tree(path)


@pytest.fixture
def services(tmp_path):
    services = Services(tmp_path)
    yield services
    services.close()
