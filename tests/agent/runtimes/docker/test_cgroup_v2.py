"""Limits on cgroup v2 under systemd, which most users have, whatever this machine has."""

import json
import re
import subprocess
import sys
import tarfile

import pytest

from tests.agent.harness import CHECKOUT, engine, require
from tests.support.virtual_machine import run_in_guest
from workspaces.agent.config import HostConfig
from workspaces.agent.images.dockerfiles import base_tag, debian_image
from workspaces.agent.images.environments import image_folder, toolkit_folder
from workspaces.agent.runtimes.base import PROCESS_LIMIT
from workspaces.paths import cache_dir

MIB = 2**20


def write_small_image(path):
    """Debian's bare file system."""
    container = engine().create_container(debian_image(engine(), HostConfig().debian_mirror, print), "true")
    try:
        export = subprocess.Popen(["docker", "export", container["Id"]], stdout=subprocess.PIPE)
        with (
            export,
            tarfile.open(fileobj=export.stdout, mode="r|") as whole,
            tarfile.open(path, "w") as small,
        ):
            for member in whole:
                if not re.match(r"bootstrap|usr/share/(doc|locale|man|info)|.*/gconv", member.name):
                    small.addfile(member, whole.extractfile(member) if member.isreg() else None)
    finally:
        engine().remove_container(container)


@pytest.mark.full
@pytest.mark.timeout(2700)
def test_limits_hold_and_running_out_of_memory_is_named(tmp_path):
    require("docker")
    toolkit_folder(print)
    image_folder("pytorch", print, base=base_tag(HostConfig().debian_mirror))
    write_small_image(tmp_path / "image.tar")
    guest = [sys.executable, "-m", "tests.agent.runtimes.docker.cgroup_v2_guest", tmp_path / "image.tar"]
    command = ["env", f"PODBAY_CACHE_DIR={cache_dir()}", *guest]
    console = run_in_guest(command, cwd=CHECKOUT, scratch=tmp_path, seconds=2400)
    assert "seen: " in console, console
    seen = json.loads(re.search(r"seen: (.*)", console)[1])

    assert seen["engine"] == ["2", "systemd"]
    assert not [notice for notice in seen["notices"] if "network rules" not in notice]  # it has no iptables
    own, total = seen["past its own limit"], seen["past the total"]
    assert f"limits {256 * MIB} 0 {PROCESS_LIMIT} 90000 100000" in own["log"]
    assert own["end_reason"] == "out_of_memory" and "256 MiB" in own["message"]
    assert seen["totals"] == [384 * MIB, 500]
    assert total["end_reason"] == "out_of_memory" and re.search(r"(?m)^oom [1-9]", seen["total reached"])
