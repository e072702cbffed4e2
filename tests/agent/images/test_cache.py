"""Building folders in the shared cache, and finding programs."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from workspaces.agent.errors import HostError
from workspaces.agent.images import cache
from workspaces.agent.images.programs import find_program
from workspaces.paths import bundled


def test_a_program_on_path_is_used_only_if_it_is_recent_enough(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for version, used in (("6.2.0", True), ("6.0.16", False)):
        (on_path := tmp_path / "redis-server").write_text(f"#!/bin/sh\necho Redis server v={version} sha=0\n")
        on_path.chmod(0o755)
        found = find_program("redis-server", print)
        assert (found == on_path) is used
        assert subprocess.check_output([found, "--version"]).startswith(b"Redis server v=")


def test_a_folder_is_built_once_by_many_and_again_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("PODBAY_CACHE_DIR", str(tmp_path))
    attempts = []

    def build(folder):
        folder.mkdir()
        attempts.append(folder)
        time.sleep(0.1)
        if len(attempts) == 1:
            cache.run_logged(["sh", "-c", "echo no route; exit 1"], print, what="It")

    with pytest.raises(HostError, match="It could not be built: no route"):
        cache.built_folder("thing", "1", build, print)
    with ThreadPoolExecutor(4) as threads:
        folders = set(threads.map(lambda _: cache.built_folder("thing", "1", build, print), range(4)))
    assert len(attempts) == 2 and folders == {attempts[1]}


def test_a_build_that_is_killed_says_so():
    with pytest.raises(HostError, match=r"built: halfway \(ended by a signal: Killed\)"):
        cache.run_logged(["sh", "-c", "echo halfway; kill -KILL $$"], print, what="It")


@pytest.mark.full
def test_the_installer_ends_cleanly_on_a_busy_machine(tmp_path):
    """An environment with no Python to compile ends while rattler's threads still run."""
    installer = [sys.executable, bundled("images/install.py"), bundled("images/programs/bwrap/conda.lock")]

    def install(number):
        command = [*installer, tmp_path / str(number), tmp_path / f"downloads-{number % 4}"]
        return subprocess.run(command, stdout=subprocess.DEVNULL).returncode

    with ThreadPoolExecutor(2 * os.cpu_count()) as threads:
        assert set(threads.map(install, range(100))) == {0}
