"""Work over SSH keeps a session from its idle limit, and a silent connection does not."""

import threading
import time
from contextlib import suppress
from functools import partial

import pytest

from tests.agent.harness import BUBBLEWRAP
from tests.support.installation import running_podbay

IDLE_SECONDS = 20  # Linux notes typing only every eight

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def podbay():
    with running_podbay(BUBBLEWRAP, PODBAY_IDLE_LIMIT_SECONDS=str(IDLE_SECONDS)) as podbay:
        yield podbay


def keep_doing(action, until, every=0.5):
    def again():
        with suppress(OSError, ValueError):  # its session has ended
            while not until.wait(every):
                action()

    threading.Thread(target=again, daemon=True).start()


def in_tmux(laptop, host, until):
    laptop.run("ssh", host, "tmux new -d && tmux send-keys 'sleep 600' Enter")


def typing(laptop, host, until):
    terminal = laptop.terminal(host)
    terminal.expect(r"\$ ")
    keep_doing(lambda: terminal.type("#"), until)


def sending(laptop, host, until, size=1000, every=0.5):
    editor = laptop.connect(host)
    keep_doing(lambda: print("#" * size, file=editor.stdin, flush=True), until, every)


def editor_left_open(laptop, host, until):
    editor = laptop.start("-T", "-oServerAliveInterval=1", host, "bash")
    print("echo in; while true; do sleep 2; printf ' '; done", file=editor.stdin, flush=True)
    editor.stdout.readline()


WORK = {
    "command": lambda laptop, host, until: laptop.start(host, "sleep 600"),
    "script": lambda laptop, host, until: laptop.start(host, "sleep 600; echo done"),
    "file": lambda laptop, host, until: laptop.start(host, "echo 'sleep 600; :' > a.sh; exec bash a.sh"),
    "tmux": in_tmux,
    "typing": typing,
    "sending": sending,
}
SILENCE = {
    "prompt": lambda laptop, host, until: laptop.terminal("-oServerAliveInterval=1", host).expect(r"\$ "),
    "attached": lambda laptop, host, until: laptop.terminal("-t", host, "tmux").expect(r"\[0\]"),
    "forward": lambda laptop, host, until: laptop.start("-N", host),
    "mount": lambda laptop, host, until: laptop.start("-s", host, "sftp"),
    "editor": editor_left_open,
    "polling": partial(sending, size=20_000, every=8),
}


def test_only_work_keeps_a_session(podbay, laptop_of):
    laptop, done, workspaces = laptop_of(podbay.api), threading.Event(), {}
    laptop.callback(done.set)
    for name, begin in (WORK | SILENCE).items():
        workspaces[name] = podbay.api.create(name, machine_type="IPUx1")
        podbay.api.session_in(workspaces[name], "running")
        begin(laptop, f"{name}.podbay", done)
    ends = {name: podbay.api.session_in(workspaces[name], "stopped")["end_reason"] for name in SILENCE}
    assert set(ends.values()) == {"idle"}
    time.sleep(IDLE_SECONDS / 2)
    states = {
        name: podbay.api("GET", f"/workspaces/{workspaces[name]['id']}")["session"]["state"] for name in WORK
    }
    assert states == dict.fromkeys(WORK, "running")


def test_a_terminal_is_warned_before_an_idle_stop(podbay, laptop_of):
    podbay.api.create("Quiet", machine_type="IPUx1")
    terminal = laptop_of(podbay.api).terminal("quiet.podbay")
    terminal.expect("This session is idle, and is about to stop")
    terminal.expect("This session is stopping")
