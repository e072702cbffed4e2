"""Deadlines, idleness, and saving before a stop."""

import threading
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial

import httpx
import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN
from tests.agent.jupyter import receive
from workspaces.protocol import EndReason, Phase

IDLE = 3


def test_a_deadline_is_kept_with_the_control_plane_down(host):
    session = host.start(time_limit=3)
    session.jupyter.write("kept.txt", "kept")
    deadline = session.report.deadline.timestamp()
    host.plane.down = True
    eventually(lambda: not host.sandboxes(), "the sandbox to end")
    assert time.time() >= deadline
    host.plane.down = False
    assert session.gone().end_reason is EndReason.TIME_LIMIT
    assert (session.files / "kept.txt").read_text() == "kept"


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP, PLAIN])
def test_a_deadline_is_kept_with_the_agent_down_too(own_host, mode):
    session = own_host.start(time_limit=5)
    first = own_host.first_process(session.endpoint.sandbox)
    own_host.kill_agent()
    terminal = session.jupyter.terminal()
    terminal.run("(trap '' TERM HUP; setsid sleep 987 &)")
    if mode != PLAIN:
        terminal.type("kill -STOP 1 -1\n")  # freezes the server, and all else that it can
    processes = [first, *first.children(recursive=True)]
    eventually(
        lambda: not any(each.is_running() and each.status() != "zombie" for each in processes), "the end"
    )
    assert time.time() >= session.report.deadline.timestamp()
    own_host.start_agent()
    assert session.gone().end_reason is EndReason.TIME_LIMIT


def test_an_extension_is_confirmed_once_the_sandbox_has_it(host):
    session = host.start(time_limit=4)
    first = session.report.deadline
    session.change(time_limit_seconds=604)
    report = session.until(lambda report: report.deadline != first)
    assert report.deadline == first + timedelta(seconds=600)
    assert session.jupyter.status()["deadline"] == round(report.deadline.timestamp())
    time.sleep(max(0, first.timestamp() + 1 - time.time()))
    assert session.report.phase is Phase.READY


def test_a_stop_waits_for_open_tabs_to_save(host):
    session = host.start()
    tab = session.jupyter.socket("podbay/tab")
    assert receive(tab)["stopping"] is False
    session.change(wanted="stop")
    eventually(lambda: receive(tab)["stopping"], "the word to save")
    assert session.until(lambda report: report.phase is Phase.STOPPING).endpoint
    time.sleep(1)
    session.jupyter.write("late.txt", "typed at the last moment")
    tab.send("saved")
    session.gone()
    assert (session.files / "late.txt").read_text() == "typed at the last moment"


@pytest.mark.full
def test_a_tab_that_never_answers_cannot_hold_up_a_stop(host):
    session = host.start()
    tab = session.jupyter.socket("podbay/tab")
    session.stop()
    tab.close()
    assert not host.sandboxes()


@pytest.mark.full
def test_a_forgotten_tab_is_idle_and_the_next_session_gets_a_full_period(host):
    session = host.start()
    jupyter = session.jupyter
    kernel, terminal = jupyter.kernel(), jupyter.terminal()
    kernel.run("pass")
    terminal.type("touch log; tail -f log\n")
    session.change(idle_limit_seconds=IDLE)

    def poll_as_lab_does():
        with suppress(httpx.TransportError):
            for path in ("api/contents", "api/kernels", "api/sessions", "api/terminals", "podbay/status"):
                jupyter.http.get(path)
        time.sleep(0.3)
        return session.report.end_reason

    eventually(poll_as_lab_does, "an idle stop")
    assert session.gone().end_reason is EndReason.IDLE

    again = host.start(workspace_id=session.workspace_id, idle_limit=IDLE)
    assert again.gone().end_reason is EndReason.IDLE
    assert time.time() >= again.report.ready_at.timestamp() + IDLE


def silent_cell(jupyter, seconds):
    kernel = jupyter.kernel()
    kernel.run("pass")
    kernel.send(f"import time; time.sleep({seconds})")
    kernel.socket.close()


def background_thread(jupyter, seconds):
    spin = (
        f"import threading, time\nend = time.time() + {seconds}\ndef spin():\n  while time.time() < end: pass"
    )
    jupyter.kernel().run(f"{spin}\nthreading.Thread(target=spin).start()")


def detached_job(jupyter, seconds):
    jupyter.terminal().run(f"(setsid timeout {seconds} sh -c 'while :; do :; done' &)")


def waiting_job(jupyter, seconds):
    jupyter.terminal().type(f"bash -c 'sleep {seconds}; true'\n")


def typing(send):
    def keep_typing(jupyter, seconds):
        key, end = send(jupyter), time.time() + seconds

        def again():
            key()
            if time.time() < end:
                threading.Timer(0.5, again).start()

        again()

    return keep_typing


WORK = {
    "a silent cell with no client": silent_cell,
    "a thread of an idle kernel": background_thread,
    "a detached job": detached_job,
    "a terminal job that only waits": waiting_job,
    "typing in Lab": typing(lambda jupyter: partial(jupyter.http.post, "podbay/activity")),
    "typing in a terminal": typing(lambda jupyter: partial(jupyter.terminal().type, "#")),
    "saving files": typing(lambda jupyter: partial(jupyter.write, "a.txt", "a")),
}


@pytest.mark.full
def test_work_of_any_kind_is_not_idleness_and_the_clock_starts_when_it_ends(host):
    sessions = {name: host.order() for name in WORK}
    earliest_ends = {}
    for session in sessions.values():
        session.ready()
    for name, session in sessions.items():
        earliest_ends[name] = time.time() + 4 * IDLE + IDLE - 2  # activity is sampled, once a second
        WORK[name](session.jupyter, 4 * IDLE)
        session.change(idle_limit_seconds=IDLE)
    ended = {}

    def all_ended():
        ended.update(
            {
                name: time.time()
                for name, each in sessions.items()
                if each.report.end_reason and name not in ended
            }
        )
        return len(ended) == len(sessions)

    eventually(all_ended, lambda: f"{sessions.keys() - ended.keys()} to be idle")
    assert [name for name in WORK if ended[name] < earliest_ends[name]] == []
    assert {session.report.end_reason for session in sessions.values()} == {EndReason.IDLE}


def test_output_made_while_no_tab_is_open_is_there_on_return(host):
    jupyter = host.start().jupyter
    kernel = jupyter.kernel()
    kernel.run("import time, pathlib")
    kernel.socket.close()
    address = f"api/kernels/{kernel.id}/channels?session_id=tab"
    kernel.socket = jupyter.socket(address)
    kernel.run("pass")
    kernel.send("time.sleep(1); print('while away', flush=True); pathlib.Path('done').touch()")
    kernel.socket.close()
    eventually(lambda: jupyter.http.get("api/contents/done").is_success, "the cell")
    returned = jupyter.socket(address)
    assert eventually(lambda: receive(returned)["content"].get("text"), "output") == "while away\n"
