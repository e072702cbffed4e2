"""The floor of free space, on a small disk that holds the host's folder."""

import shutil
import time
from contextlib import closing
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN, Host, running_host
from tests.support.small_disk import fill, small_disk
from workspaces.agent.sessions.disk_rules import Footprint, check_floor
from workspaces.disks import Room
from workspaces.protocol import WORKING_FOLDERS, EndReason, FilesWorkload, Phase

MIB = 2**20
DISK_MIB, FLOOR_MIB = 200, 100


@pytest.fixture
def host(mode):
    with (
        closing(Host(mode, PODBAY_HOST_FREE_FLOOR_GIB=str(FLOOR_MIB / 1024))) as host,
        small_disk(host.folder, mib=DISK_MIB, inodes=20_000),
    ):
        host.start_agent()
        yield host
        host.clear()


def fill_with_no_reserve(host):
    for reserve in host.folder.glob("reserve-*"):
        shutil.rmtree(reserve)
        reserve.mkdir()
    return fill(host.folder)


def steadily(file):
    """Code that writes 10 MiB a second, for ever."""
    return f"import tempfile, time\nfile = {file}\nwhile True: file.write(b'x' * 2**20); time.sleep(0.1)"


GROWTHS = {
    "at full speed": "!cat /dev/zero > big",
    "in its home": steadily("open(__import__('os').path.expanduser('~/big'), 'wb')"),
    "in /storage": steadily("open('/storage/big', 'wb')"),
    "in a file with no name": steadily("tempfile.TemporaryFile()"),
    "in empty files": "import itertools\nfor n in itertools.count(): open(f'empty-{n}', 'w').close()",
}


@pytest.mark.parametrize(
    ("mode", "growth"),
    [
        (BUBBLEWRAP, "at full speed"),
        *(pytest.param("docker", name, marks=pytest.mark.full) for name in GROWTHS),
    ],
)
def test_the_session_that_fills_the_disk_is_stopped_and_no_other(host, growth):
    project = uuid4()
    grower, bystander = host.order(project_id=project), host.order(project_id=project)
    for session in (grower.ready(), bystander.ready()):
        session.until(lambda report: report.usage.disk_bytes)
    grower.jupyter.kernel().send(GROWTHS[growth])
    report = grower.gone()
    assert report.end_reason is EndReason.DISK_FULL and "Disk full" in report.message

    def saves():
        return bystander.jupyter.http.put(
            "api/contents/mine.txt", json={"type": "file", "format": "text", "content": "saved"}
        ).is_success

    eventually(saves, "room for a save")
    assert bystander.jupyter.read("mine.txt") == "saved" and bystander.report.phase is Phase.READY


@pytest.mark.full
def test_while_nothing_can_be_written_sessions_are_still_watched_and_later_recorded(host):
    ending, extended = host.start(), host.start()
    filler = fill_with_no_reserve(host)
    for session in (ending, extended):
        session.change(time_limit_seconds=7777)
    eventually(lambda: f"{ending.id} could not be checked" in host.log, "the failure to tell the sandbox")
    host.first_process(ending.endpoint.sandbox).kill()
    assert ending.gone().end_reason is EndReason.EXITED
    filler.unlink()
    record = host.folder / f"sessions/{extended.id}.json"
    eventually(lambda: '"time_limit_seconds":7777' in record.read_text(), "the record")


@pytest.mark.full
def test_on_a_disk_with_no_byte_free_a_workspace_opens_and_deleting_frees_it(host):
    first = host.start()
    first.jupyter.terminal().run("mkdir big; head -c 60M /dev/zero > big/file")
    first.stop()
    fill(host.folder)
    # The stop's tidying may yet free a few blocks, which are not the reserve.
    eventually(lambda: host.facts.disk_full and shutil.disk_usage(host.folder).free > MIB, "the reserve")
    assert any("is full" in notice for notice in host.facts.notices)

    again = host.start(workspace_id=first.workspace_id, workload=FilesWorkload())
    again.until(lambda report: any("disk is full" in warning for warning in report.warnings))
    again.jupyter.http.delete("api/contents/big").raise_for_status()
    assert shutil.disk_usage(host.folder).free > 59 * MIB and again.report.phase is Phase.READY


@pytest.mark.full
def test_a_workspace_opens_though_its_pool_is_full_and_has_no_reserve(folder):
    with small_disk(folder, mib=8), running_host(PLAIN, PODBAY_HOST_STORAGE_DIR=str(folder)) as host:
        first = host.start()
        first.jupyter.save_notebook("a.ipynb")
        first.stop()
        workspace = folder / str(first.workspace_id)
        shutil.rmtree(workspace / "homes/1/.local")
        (big := workspace / "notebooks/big").mkdir()
        shutil.chown(big, big.parent.stat().st_uid)
        fill(big)
        again = host.start(workspace_id=first.workspace_id)
        again.jupyter.trusts("a.ipynb")  # it opens, whichever the answer
        assert "is full" in again.report.warnings[0] and again.jupyter.http.get("lab").is_success
        again.jupyter.http.delete("api/contents/big").raise_for_status()
        assert shutil.disk_usage(folder).free > 7 * MIB


def test_a_copy_stops_at_the_floor_and_leaves_nothing(host):
    source, copy = uuid4(), uuid4()
    (host.storage / str(source) / "notebooks").mkdir(parents=True)
    (host.storage / str(source) / "notebooks/big").write_bytes(b"x" * 60 * MIB)
    report = host.run_storage_task("copy", copy, source_id=source, folders=WORKING_FOLDERS)
    assert "disk is full" in report.problem and not list(host.storage.glob(f"{copy}*"))


def test_who_is_blamed_below_the_floor():
    def at(free, *, own=0, shared=0, written=None):
        return Footprint(own * MIB, shared * MIB, written and written * MIB, Room(free * MIB, 1000 * MIB))

    def is_blamed(before, now):
        return check_floor(before, now)[1]

    assert not is_blamed(at(9000), at(2000, own=7000))
    assert is_blamed(at(2000), at(900, own=1100))
    assert not is_blamed(at(2000), at(900, own=100)), "somebody else took most of it"
    assert not is_blamed(at(900), at(890, own=10)), "people still save their notebooks"
    assert is_blamed(at(900), at(800, own=100))
    assert is_blamed(at(900, written=1), at(800, shared=100, written=101))
    assert not is_blamed(at(900, written=1), at(800, shared=100, written=2)), "another wrote to /storage"


@pytest.mark.full
@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("mode", [BUBBLEWRAP])
def test_a_start_that_meets_a_full_disk_goes_on_or_names_it(host, is_killed):
    sandboxes = host.folder / "sandboxes"
    session = host.order()
    [order] = eventually(lambda: list(sandboxes.glob("*/control/session.json")), "the sandbox's order")
    sandbox = order.parents[1].name
    eventually(lambda: sandbox in host.sandboxes(), "its start")
    filler = fill_with_no_reserve(host)
    session.change(time_limit_seconds=7777)
    eventually(lambda: "could not be recorded" in host.log, "the agent to meet the full disk")
    if is_killed:
        host.first_process(sandbox).kill()
        assert session.gone().end_reason is EndReason.DISK_FULL
    else:
        time.sleep(3)  # for the set-up to end meanwhile
        filler.unlink()
        report = session.until(lambda report: report.phase in (Phase.READY, Phase.GONE))
        assert report.phase is Phase.READY or report.end_reason is EndReason.DISK_FULL
