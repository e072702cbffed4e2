"""Root keeps Podbay's folders below one that the sandboxes' uid cannot enter."""

import os
import shutil
import subprocess

import pytest

from tests.agent.harness import Host
from tests.support.needs import need

CANNOT_MOUNT = ["setpriv", "--bounding-set=-sys_admin"]


@pytest.fixture
def shut_in(mode):
    host = Host(mode)
    (host.root / "secret").write_text("root's own")
    host.root.chmod(0o700)
    yield host
    host.close()


@pytest.mark.parametrize("mode", ["bubblewrap-root", pytest.param("plain-root", marks=pytest.mark.full)])
def test_a_mount_namespace_shows_podbays_folders_and_nothing_else_of_the_parent(shut_in):
    need(
        "a root that may mount",
        subprocess.run(["unshare", "-m", "true"]).returncode == 0,
        "leave the container",
    )
    shut_in.start_agent()
    session = shut_in.start()
    assert "No such file" in session.jupyter.terminal().run(f"git init -q && cat {shut_in.root}/secret")
    assert (session.files / ".git").is_dir()
    assert shut_in.root.stat().st_mode & 0o777 == 0o700 and str(shut_in.root) not in os.popen("mount").read()


@pytest.mark.parametrize("mode", ["plain-root"])
def test_a_root_that_cannot_mount_opens_only_temporary_folders(shut_in, tmp_path):
    need("setpriv", shutil.which("setpriv"), "install util-linux")
    shut_in.python = [*CANNOT_MOUNT, *shut_in.python]
    shut_in.variables["TMPDIR"] = str(tmp_path)  # so the host's folder is not a temporary one
    refused = shut_in.call("run(HostConfig())", stderr=subprocess.PIPE, text=True).communicate()[1]
    assert f"cannot enter {shut_in.root} " in refused and f"chmod o+x {shut_in.root}`" in refused

    shut_in.variables["TMPDIR"] = str(shut_in.root.parent)
    shut_in.start_agent()
    assert "denied" in shut_in.start().jupyter.terminal().run(f"ls {shut_in.root}")
    assert shut_in.root.stat().st_mode & 0o007 == 0
