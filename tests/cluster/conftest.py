import pytest


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.clear()
