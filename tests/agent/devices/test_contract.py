"""What every `DeviceDriver` must do."""

from uuid import uuid4

import pytest

from workspaces.agent.devices.simulated import SimulatedPod
from workspaces.agent.errors import HostError
from workspaces.protocol import Partition


@pytest.fixture
def driver(tmp_path):
    return SimulatedPod(16, faults=tmp_path)


def test_a_repeat_gives_the_same_ipus_and_nobody_else_gets_them_until_they_are_released(driver):
    first, second = uuid4(), uuid4()
    allocation = driver.allocate(first, Partition(first=4, count=4))
    assert allocation.variables["NUM_AVAILABLE_IPU"] == "4"
    assert driver.allocate(first, Partition(first=4, count=4)) == allocation

    driver.release(second)
    with pytest.raises(HostError, match=str(first)):
        driver.allocate(second, Partition(first=7, count=1))
    for _ in range(2):
        driver.release(first)
    assert driver.allocate(second, Partition(first=7, count=1)).variables["NUM_AVAILABLE_IPU"] == "1"


def test_a_block_can_be_split_between_workers_beside_sessions_that_have_no_ipus(driver):
    halves = [driver.allocate(uuid4(), Partition(first=first, count=2)) for first in (0, 2)]
    assert len({half.variables["IPUOF_VIPU_API_PARTITION_ID"] for half in halves}) == 2
    for first in (0, 0, 1):
        assert driver.allocate(uuid4(), Partition(first=first, count=0)).variables["NUM_AVAILABLE_IPU"] == "0"


def test_only_the_ipus_that_it_has_pass_a_probe(driver):
    assert [ipu for ipu in range(20) if driver.probe(ipu)] == list(range(driver.ipu_count))
