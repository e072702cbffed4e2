import pytest

from tests.support.world import fresh


@pytest.fixture
def host(world, clock):
    return world.host()


@pytest.fixture
def running(world, host):
    """A session on four of the POD's IPUs, for ten minutes."""
    session = world.session(time_limit_seconds=600)
    world.settle()
    return fresh(session)


@pytest.fixture
def holder(world, host):
    """A session that has the whole POD for an hour."""
    session = world.session(world.user("holder"), machine_type="IPUx16", time_limit_seconds=3600)
    world.settle()
    return fresh(session)
