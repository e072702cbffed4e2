"""A storage pool in a folder of the host."""

from concurrent.futures import ThreadPoolExecutor

from workspaces.agent.config import HostConfig
from workspaces.agent.volumes.local import LocalVolumeStore


def test_hosts_that_share_a_folder_share_a_pool(tmp_path):
    def pool(host, storage):
        return LocalVolumeStore(
            HostConfig(host_dir=tmp_path / str(host), host_storage_dir=tmp_path / storage)
        ).pool_name()

    with ThreadPoolExecutor(8) as threads:
        shared = set(threads.map(pool, range(8), ["shared"] * 8))
    assert len(shared) == 1 and pool(9, "other") not in shared
