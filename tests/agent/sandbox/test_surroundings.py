"""What a session's processes find around them: time zones, open files, and a stop for lack of disk."""

import resource

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN
from tests.agent.jupyter import receive
from workspaces.protocol import Command, EndReason

LOOK = "TZ=Asia/Tokyo date +%z; [ $(ulimit -Sn) -gt 1024 ] && echo raised"


@pytest.mark.parametrize("mode", ["docker"])
def test_an_image_with_no_time_zones_of_its_own_has_them(host):
    jupyter = host.start().jupyter
    assert jupyter.terminal().run(LOOK) == "+0900\nraised"
    code = "import os, time; os.environ['TZ'] = 'Asia/Kolkata'; time.tzset(); print(time.strftime('%z'))"
    assert jupyter.run(code) == "+0530"


@pytest.mark.parametrize("mode", [PLAIN, pytest.param(BUBBLEWRAP, marks=pytest.mark.full)])
def test_sessions_and_jobs_raise_the_limit_on_open_files_and_say_when_they_reach_it(host):
    limits = resource.prlimit(host.agent.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(host.agent.pid, resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        session, job = host.start(), host.start(command=Command(command=["bash", "-c", LOOK]))
    finally:
        resource.prlimit(host.agent.pid, resource.RLIMIT_NOFILE, limits)
    assert job.gone().exit_code == 0 and job.log.endswith("+0900\nraised\n")
    kernel = session.jupyter.kernel()
    assert kernel.run("import os; print(len([os.dup(0) for _ in range(1500)]))") == "1500"
    kernel.run("from resource import *; setrlimit(RLIMIT_NOFILE, (len(os.listdir('/dev/fd')) + 9, 2000))")
    [warning] = eventually(lambda: session.jupyter.status()["warnings"], "a warning")
    assert "has reached its limit of 1," in warning


@pytest.mark.full
def test_a_stop_for_lack_of_disk_kills_writers_before_tabs_get_time_to_save(host):
    session = host.start(disk_quota=8 * 2**20)
    session.until(lambda report: report.usage.disk_bytes)
    terminal = session.jupyter.terminal()
    terminal.type("sh -c 'trap \"\" TERM HUP; while sleep 0.1; do echo >> grows; done' &\n")
    eventually((session.files / "grows").exists, "the writer")
    [first] = (host.first_process(each) for each in host.sandboxes())
    [writer] = (
        each
        for each in first.children(recursive=True)
        if each.cmdline()[:2] == ["sh", "-c"] and each.parent().name() == "bash"
    )
    tab = session.jupyter.socket("podbay/tab")
    terminal.run("head -c 20M /dev/zero > big")
    while not receive(tab)["stopping"]:
        pass
    eventually(lambda: not writer.is_running(), "the writer's end")
    session.jupyter.write("edits", "saved in time")
    tab.send("saved")
    assert session.gone().end_reason is EndReason.DISK_QUOTA
    assert (session.files / "edits").read_text() == "saved in time"
