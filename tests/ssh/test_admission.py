"""Who gets in over SSH, what connecting starts, and what ends a connection."""

import asyncio
import socket
import time
from contextlib import ExitStack
from itertools import count

import asyncssh
import pytest

from podbay.gateway.ssh.jump_host import MAX_NOT_SIGNED_IN
from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP
from tests.ssh.laptop import make_key
from tests.support.installation import Client, running_podbay

_numbers = count()


@pytest.fixture(scope="module")
def running():
    with running_podbay(BUBBLEWRAP, PODBAY_HOST_IPUS="4") as podbay:
        yield podbay


@pytest.fixture
def podbay(running):
    yield running
    running.api.clear()


@pytest.fixture
def member(podbay):
    """An editor of the administrator's new project, whose id is its `project`."""
    api = podbay.sign_up(username := f"member{next(_numbers)}")
    api.project = podbay.api("POST", "/projects", {"name": f"Project of {username}"})["id"]
    api.membership = f"/projects/{api.project}/members/{username}"
    podbay.api("PUT", api.membership, {"role": "editor"})
    return api


def test_connecting_starts_a_workspace_but_does_not_undo_a_stop(podbay, laptop):
    workspace = podbay.api.create("Work", start=False)
    editor = laptop.connect("work.podbay")
    laptop.run("ssh", "work.podbay", "mkdir .vscode-server")
    podbay.api.stop(workspace)
    assert editor.wait(60) == 255

    refusal = laptop.refusal("work.podbay")
    assert "admin stopped it" in refusal
    assert f"podbay ssh {workspace['id']}" in refusal
    assert podbay.api.session_in(workspace, "stopped")
    assert laptop.client("ssh", "Work", "ls -d .vscode-server").stdout == ".vscode-server\n"
    laptop.run("ssh", "work.podbay", "true")  # the host key has not changed

    logins = podbay.api("GET", "/admin/events?kind=ssh.login")["items"]
    assert len([each for each in logins if each["workspace_id"] == workspace["id"]]) == 4


def test_the_queue_is_reported_on_standard_error(podbay, laptop_of):
    holder, waiting = podbay.api.create("Holder"), podbay.api.create("Waiting", start=False)
    refusal = laptop_of(podbay.api, "jump host").refusal("waiting.podbay")
    assert "Waiting is number 1 in the queue" in refusal

    ssh = laptop_of(podbay.api).start("waiting.podbay", "echo $NUM_AVAILABLE_IPU")
    assert "Waiting is number 1 in the queue" in ssh.stderr.readline()
    podbay.api.stop(holder)
    assert ssh.communicate(timeout=180)[0] == "4\n"
    assert podbay.api.session_in(waiting, "running")


def test_an_ssh_that_is_killed_in_the_queue_leaves_nothing_to_take_up_its_turn(podbay, laptop_of):
    podbay.api.create("Holder"), podbay.api.create("Waiting")
    ssh = laptop_of(podbay.api).start("waiting.podbay")
    assert "in the queue" in ssh.stderr.readline()
    ssh.kill()
    assert ssh.stderr.read() == ""  # which ends only when the proxy has


def test_each_wrong_name_gets_its_reason(podbay, member, laptop_of, way):
    private = podbay.api.create("Private", start=False)
    not_shared = podbay.api.create("Ours", project=member.project, machine_type="CPU")
    twins = [member.create(name, start=False, project=member.project) for name in ("Week 1", "week-1")]
    laptop = laptop_of(member, way)
    for name in (private["id"], "private", "ours", "nothing"):
        assert f"You have no workspace {name}.podbay" in laptop.refusal(f"{name}.podbay")
    assert "admin started this session" in laptop.refusal(f"{not_shared['id']}.podbay")
    assert all(f"{each['id']}.podbay" in laptop.refusal("week-1.podbay") for each in twins)
    assert podbay.api("GET", f"/workspaces/{private['id']}")["session"] is None

    session = podbay.api.session_in(not_shared, "running")
    podbay.api("POST", f"/sessions/{session['id']}/share")
    laptop.run("ssh", f"{not_shared['id']}.podbay", "true")
    wrong_user = laptop.attempt("ssh", "-l", "me", f"{not_shared['id']}.podbay", "true")
    assert "Every workspace's user is podbay" in wrong_user.stderr
    assert "try again" not in wrong_user.stderr  # it asks for no password


def test_a_revoked_token_or_key_and_a_removed_member_lose_their_connections(podbay, member, laptop_of):
    workspace = member.create("Work", project=member.project)
    spare = member("POST", "/tokens", {"name": "spare"})
    by_spare, by_key = laptop_of(Client(podbay.url, spare["token"])), laptop_of(member, "jump host")
    others = [laptop_of(member), laptop_of(member, "jump host")]
    first, second, *rest = (each.connect("work.podbay") for each in (by_spare, by_key, *others))

    member("DELETE", f"/tokens/{spare['id']}")
    member("DELETE", f"/me/ssh-keys/{by_key.key['id']}")
    assert [first.wait(30), second.wait(30)] == [255, 255]
    assert "Your token has expired, or was revoked" in by_spare.refusal("work.podbay")
    assert "Podbay knows none of these keys" in by_key.refusal("work.podbay")
    assert [each.poll() for each in rest] == [None, None]

    podbay.api("DELETE", member.membership)
    assert [each.wait(30) for each in rest] == [255, 255]
    assert "You have no workspace" in others[0].refusal(f"{workspace['id']}.podbay")


def test_a_token_that_only_reads_starts_nothing(podbay, laptop_of):
    workspace = podbay.api.create("Work", start=False)
    reading = Client(podbay.url, podbay.api("POST", "/tokens", {"name": "t", "read_only": True})["token"])
    assert "This token only reads" in laptop_of(reading).refusal("work.podbay")
    assert podbay.api("GET", f"/workspaces/{workspace['id']}")["session"] is None


def test_no_login_goes_round_the_audit(podbay):
    jupyter = podbay.api.jupyter(podbay.api.create(machine_type="CPU"))
    assert jupyter.http.get("podbay/ssh", headers={"X-Podbay-Host-Key": "AAAA"}).status_code == 403


def test_the_jump_host_only_forwards_to_sessions(podbay, member, laptop_of):
    podbay.api.create("Work", start=False)
    laptop = laptop_of(podbay.api, "jump host")
    assert "only a jump host" in laptop.refusal("jump")
    assert "only to port 22" in laptop.attempt("ssh", "-W", f"127.0.0.1:{podbay.port}", "jump").stderr
    assert "You have no workspace localhost" in laptop.attempt("ssh", "-W", "localhost:22", "jump").stderr
    listening = laptop.attempt("ssh", "-N", "-oExitOnForwardFailure=yes", "-R", "20001:localhost:1", "jump")
    assert "remote port forwarding failed" in listening.stderr
    assert laptop.attempt("ssh", "-N", "jump").returncode == 255  # it keeps no connection that is unused

    member("POST", "/me/ssh-keys", {"key": make_key(laptop.home / "theirs")})
    laptop.config.write_text(laptop.config.read_text().replace("/key\n", "/theirs\n"))
    assert "Podbay knows none of these keys for 'admin'" in laptop.refusal("work.podbay")


def test_connections_that_never_sign_in_are_bounded_and_lock_nobody_out(podbay, laptop_of):
    podbay.api.create("Work", machine_type="CPU")
    with ExitStack() as stack:
        silent = []
        for _ in range(MAX_NOT_SIGNED_IN + 20):
            silent.append(stack.enter_context(socket.create_connection(("127.0.0.1", podbay.port + 2), 30)))
            assert silent[-1].recv(4) == b"SSH-"
        laptop_of(podbay.api, "jump host").run("ssh", "work.podbay", "true")
        for oldest in silent[:20]:
            eventually(lambda oldest=oldest: not oldest.recv(2**16), "the oldest to be closed")


def test_a_client_that_stops_reading_does_not_fill_the_gateway(podbay, laptop_of):
    podbay.api.create("Work", machine_type="CPU")
    laptop = laptop_of(podbay.api, "jump host")
    laptop.run("ssh", "work.podbay", "true")
    gateway = podbay.service("gateway")

    async def growth_while_not_reading():
        key, huge = [laptop.home / "key"], 2**32 - 1
        login = {"username": "admin", "client_keys": key, "known_hosts": None, "config": None}
        async with asyncssh.connect("127.0.0.1", podbay.port + 2, **login) as jump:

            class WithHugeWindow:
                async def create_connection(self, factory, host, port):
                    return await jump.create_connection(factory, host, port, window=huge)

            inner = {"username": "podbay", "client_keys": None, "known_hosts": None, "config": None}
            workspace = await asyncssh.connect("work.podbay", tunnel=WithHugeWindow(), **inner)
            before = gateway.memory_info().rss
            await workspace.create_process("sleep 1; head -c 300M /dev/zero", window=huge)
            time.sleep(8)  # which holds up this loop, and so all reading
            growth = gateway.memory_info().rss - before
            jump.abort()
            return growth

    assert asyncio.run(growth_while_not_reading()) < 30 * 2**20


def test_terminals_are_warned_of_the_deadline(podbay, laptop_of):
    podbay.api.create("Work", time_limit_seconds=110)
    laptop_of(podbay.api).terminal("work.podbay").expect("This session stops in under 2 minutes")


@pytest.mark.full
def test_a_taken_port_costs_only_the_jump_host():
    with ExitStack() as stack:

        def take_port(podbay):
            stack.enter_context(socket.create_server(("127.0.0.1", podbay.port + 2)))

        podbay = stack.enter_context(running_podbay(BUBBLEWRAP, before=take_port))
        assert f"Port {podbay.port + 2}, for the SSH jump host, is already in use" in podbay.output
        assert podbay.api("GET", "/ssh")["jump_host"] is None
