"""`podbay cp` when it is cut off, and when several run at once."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP
from tests.support.installation import running_podbay

LARGE = 300 * 2**20


@pytest.fixture(scope="module")
def running():
    with running_podbay(BUBBLEWRAP) as podbay:
        yield podbay


@pytest.fixture
def podbay(running):
    yield running
    running.api.clear()


def begin_copy(podbay, source, target):
    variables = {**podbay.variables, "PODBAY_URL": podbay.url, "PODBAY_TOKEN": podbay.api.token}
    return subprocess.Popen(
        [*podbay.command, "cp", source, target],
        env=variables,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )


def write_large(file):
    with file.open("wb") as content:
        content.writelines([os.urandom(2**20)] * (LARGE // 2**20))
    return file


def files_of(podbay, workspace):
    return podbay.data / "host/storage" / workspace["id"] / "notebooks"


def receivers(podbay):
    """The sandboxes' ends of copies."""
    found = []
    for process in psutil.Process(podbay.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * ("podbay_toolkit.receive" in process.cmdline())
    return found


def hold_midway(podbay, copy):
    """Freeze an inward copy's client, once part of the file has arrived."""

    def has_begun():
        assert copy.poll() is None
        with suppress(psutil.Error):
            return any(each.io_counters().write_chars > 2**20 for each in receivers(podbay))

    eventually(has_begun, "part of the file", seconds=120)
    copy.send_signal(signal.SIGSTOP)


def test_two_copies_share_a_stopped_workspace_and_ctrl_c_leaves_the_old_file(podbay, tmp_path):
    workspace = podbay.api.create("work", start=False)
    files, large = files_of(podbay, workspace), write_large(tmp_path / "large")
    (tmp_path / "small").write_text("old")
    first = begin_copy(podbay, large, "work:first")
    hold_midway(podbay, first)
    podbay.run("cp", tmp_path / "small", "work:second")
    [first_end] = receivers(podbay)
    second = begin_copy(podbay, large, "work:second")
    eventually(lambda: len(receivers(podbay)) == 2, "the second copy", seconds=120)
    second.send_signal(signal.SIGSTOP)
    first.send_signal(signal.SIGCONT)
    assert first.wait(120) == 0 and (files / "first").stat().st_size == LARGE and not first_end.is_running()
    assert podbay.api("GET", f"/workspaces/{workspace['id']}")["files_session"]["state"] == "running"

    second.send_signal(signal.SIGINT)
    second.send_signal(signal.SIGCONT)
    assert second.wait(120) != 0
    assert podbay.api.session_in(workspace, "stopped")["files_only"]
    assert (files / "second").read_text() == "old" and sorted(os.listdir(files)) == ["first", "second"]


@pytest.mark.full
def test_copies_that_start_together_or_as_another_ends_all_succeed(podbay, tmp_path):
    workspace = podbay.api.create("work", start=False)
    (tmp_path / "small").write_text("new")
    for wave in range(3):
        copies = [begin_copy(podbay, tmp_path / "small", f"work:{wave}-{number}") for number in range(3)]
        assert [copy.wait(200) for copy in copies] == [0, 0, 0]
    podbay.api.session_in(workspace, "stopped")
    assert [file.read_text() for file in files_of(podbay, workspace).iterdir()] == ["new"] * 9


@pytest.mark.full
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_outward_copy_that_is_cut_off_leaves_the_old_file_and_no_draft(podbay, tmp_path, how):
    workspace = podbay.api.create("work", machine_type="CPU")
    podbay.api.jupyter(workspace)
    write_large(files_of(podbay, workspace) / "large")
    (tmp_path / "large").write_text("old")
    copy = begin_copy(podbay, "work:large", tmp_path)
    while not any(tmp_path.glob(".podbay-*/large")):
        assert copy.poll() is None
    copy.send_signal(how)
    assert copy.wait(120) != 0
    assert os.listdir(tmp_path) == ["large"] and (tmp_path / "large").read_text() == "old"


@pytest.mark.full
def test_a_file_that_is_replaced_keeps_its_mode_and_its_link(podbay, tmp_path):
    workspace = podbay.api.create("work", machine_type="CPU")
    podbay.api.jupyter(workspace).terminal().run("echo old > real; chmod 600 real; ln -s real link")
    files = files_of(podbay, workspace)
    (tmp_path / "new").write_text("new")
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    podbay.run("cp", tmp_path / "new", "work:link")
    podbay.run("cp", "work:link", tmp_path)
    for folder, mode in [(files, 0o600), (tmp_path, 0o640)]:
        assert (folder / "link").is_symlink() and (folder / "real").read_text() == "new"
        assert (folder / "real").stat().st_mode & 0o777 == mode
