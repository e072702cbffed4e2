"""`podbay up` with its data folder on a small disk."""

import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP
from tests.support.installation import running_podbay
from tests.support.small_disk import fill, small_disk

MIB = 2**20


@pytest.fixture
def podbay():
    with ExitStack() as mounted, running_podbay(BUBBLEWRAP, before=mount_small_disk(mounted)) as podbay:
        yield podbay
        podbay.stop()
        mounted.close()


def mount_small_disk(stack):
    return lambda podbay: stack.enter_context(small_disk(podbay.data, mib=300))


def free_mib(podbay):
    return shutil.disk_usage(podbay.data).free / MIB


def test_after_a_runaway_cell_people_sign_in_see_why_and_delete(podbay):
    person = podbay.sign_up("researcher")
    runaway, bystander = person.create("Runaway"), podbay.api.create("Bystander")
    neighbour = podbay.api.jupyter(bystander)
    person.jupyter(runaway).kernel().send("!cat /dev/zero > big")
    assert person.session_in(runaway, "stopped", "failed")["end_reason"] == "disk_full"
    eventually(lambda: free_mib(podbay) > 1, "the host's reserve")
    neighbour.write("saved.txt", "saved")

    filler = fill(podbay.data)  # so that only the database's own reserve is left
    with podbay.signed_in("researcher") as console:
        assert "Disk full" in console.get("/").text
    person("DELETE", f"/workspaces/{runaway['id']}")
    person("DELETE", f"/trash/{runaway['id']}")
    eventually(lambda: free_mib(podbay) > 200, "the purge")
    filler.unlink()
    assert neighbour.read("saved.txt") == "saved"


@pytest.mark.full
def test_with_no_byte_free_podbay_starts_on_its_reserve_and_then_says_that_the_disk_is_full(podbay):
    workspace = podbay.api.create("Large")
    podbay.api.jupyter(workspace).terminal().run("head -c 100M /dev/zero > big")
    podbay.stop()
    fill(podbay.data)
    podbay.start()
    podbay.run("delete", "Large", "--yes")
    assert json.loads(podbay.run("trash", "--json"))["items"][0]["disk_bytes"] > 100 * MIB
    podbay.run("purge", "Large", "--yes")
    eventually(lambda: free_mib(podbay) > 80, "the purge")
    podbay.stop()

    for reserve in podbay.data.glob("*/reserve-*"):
        shutil.rmtree(reserve)
    fill(podbay.data)
    refused = subprocess.run(podbay.arguments(), env=podbay.variables, capture_output=True, text=True)
    assert refused.returncode == 1 and "Disk full" in refused.stderr and "Traceback" not in refused.stderr


@pytest.mark.full
def test_a_fork_or_a_download_that_does_not_fit_fails_and_says_so(podbay, tmp_path):
    workspace = podbay.api.create("Large")
    podbay.api.jupyter(workspace).terminal().run("head -c 160M /dev/urandom > big; truncate -s 9G holes")
    before = free_mib(podbay)

    for command in (["fork", "Large", "--no-start"], ["download", "Large", tmp_path / "files.tar.gz"]):
        failed = podbay.podbay(*command)
        assert failed.returncode == 1 and "full" in failed.stderr
        eventually(lambda: free_mib(podbay) > before - 10, "its remains to go")

    podbay.run("exec", "Large", "rm", "big")
    podbay.run("fork", "Large", "Small")
    podbay.run("download", "Small", tmp_path / "files.tar.gz")
    assert (tmp_path / "files.tar.gz").stat().st_size < MIB
    assert podbay.run("exec", "Small", "stat", "-c", "%s %b", "holes") == f"{9 * 2**30} 0\n"
