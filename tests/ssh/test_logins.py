"""What a login can do, with OpenSSH's own clients, by both ways in."""

import json
import os
import re
import socket
import subprocess

import httpx
import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import MODES
from tests.agent.services import Services, commit, git
from tests.ssh.laptop import make_key
from tests.support.installation import free_ports, running_podbay

HOST = "my-work.podbay"
VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"
# What only a kernel, a shell or a connection sets.
OWN_VARIABLES = re.compile(
    r"JPY_.*|PYDEVD_.*|.*PAGER|(CLI|FORCE_)COLOR.*|MPLBACKEND|TERM|SSH_.*|PWD|SHLVL|_|PODBAY_LOGIN_PATH"
)
# As Remote-SSH's script does: check the system, unpack a server in the home folder, run it, and then wait.
EDITOR_SCRIPT = """
set -e
echo "glibc==$(ldd --version | head -n 1 | grep -o '[0-9.]*$')=="
/sbin/ldconfig -p | grep -q 'libstdc++.so.6'
mkdir -p ~/.vscode-server/bin && cd ~/.vscode-server
touch lock.target && ln -f lock.target lock
[ -f bin/server ] && echo 'found==yes==' || { tar -xzf server.tar.gz -C bin; echo 'found==no=='; }
bin/server > log 2>&1 &
until grep -q port log; do sleep 0.1; done
echo "listeningOn==$(grep -o 'port [0-9]*' log | cut -c 6-)=="
while true; do sleep 180; printf ' '; done
"""


@pytest.fixture(
    scope="module", params=[MODES[0], *(pytest.param(m, marks=pytest.mark.full) for m in MODES[1:])]
)
def podbay(request):
    with running_podbay(request.param) as podbay:
        [project] = podbay.api("GET", "/projects")["items"]
        podbay.api("PUT", f"/projects/{project['id']}/secrets/HUB_TOKEN", {"value": "it's $ecret"})
        podbay.workspace = podbay.api.create("My work!", machine_type="IPUx4")
        podbay.jupyter = podbay.api.jupyter(podbay.workspace)
        yield podbay


def test_a_command_has_what_a_kernel_has(podbay, laptop):
    in_kernel = json.loads(podbay.jupyter.run(VARIABLES))
    in_login = json.loads(laptop.run("ssh", HOST, "python", input=VARIABLES))
    differing = {name for name in in_kernel | in_login if in_kernel.get(name) != in_login.get(name)}
    assert [name for name in differing if not OWN_VARIABLES.fullmatch(name)] == []
    assert (in_login["HUB_TOKEN"], in_login["NUM_AVAILABLE_IPU"]) == ("it's $ecret", "4")

    done = laptop.attempt("ssh", f"{podbay.workspace['id']}.podbay", "cat; echo oops >&2; exit 7", input="in")
    assert (done.returncode, done.stdout, done.stderr.endswith("oops\n")) == (7, "in", True)
    assert laptop.attempt("ssh", HOST, "kill -9 $$").returncode == 255
    if podbay.mode == "docker":  # whose /etc/profile sets a PATH of its own
        assert (
            laptop.run("ssh", HOST, "bash -lc 'command -v python'")
            == f"{in_kernel['VIRTUAL_ENV']}/bin/python"
        )


def test_files_are_copied_both_ways(laptop):
    (laptop.home / "a b").mkdir()
    (laptop.home / "a b/data").write_bytes(data := os.urandom(5 * 2**20))
    laptop.run("scp", "-r", "a b", f"{HOST}:~/by-scp")
    laptop.run("scp", "-O", "a b/data", f"{HOST}:by-old-scp")
    laptop.run("rsync", "-a", "a b/", f"{HOST}:by-rsync")
    laptop.run("sftp", "-b", "-", HOST, input="put 'a b/data' by-sftp\nget by-rsync/data back-by-sftp\n")
    laptop.run("scp", f"{HOST}:by-old-scp", "back-by-scp")
    laptop.run("rsync", f"{HOST}:~/by-sftp", "back-by-rsync")
    assert [file.read_bytes() == data for file in laptop.home.glob("back-*")] == [True] * 3
    laptop.run("ssh", HOST, "cmp ~/by-scp/data by-sftp && rm -r by-*")


def test_git_uses_a_workspace_as_its_remote(laptop):
    pushed = commit(laptop.home / "code", {"a.py": "1"})
    laptop.run("ssh", HOST, "rm -rf code.git; git init -q --bare code.git")
    through = ("-c", f"core.sshCommand=ssh -F {laptop.config}")
    git(laptop.home / "code", *through, "push", f"{HOST}:code.git", "trunk")
    git(laptop.home, *through, "clone", "-b", "trunk", f"{HOST}:code.git", "again")
    assert git(laptop.home / "again", "rev-parse", "HEAD") == pushed


def test_a_terminal_has_its_size_and_signals_and_tmux_outlasts_it(podbay, laptop):
    terminal = laptop.terminal(HOST)
    terminal.expect(r"\$ ")
    terminal.type('[ "$PWD" -ef "$PODBAY_NOTEBOOKS" ] && stty size\n')
    terminal.expect("24 200")
    terminal.resize(40, 111)
    terminal.type("until [ \"$(stty size)\" != '24 200' ]; do sleep 0.1; done; stty size\n")
    terminal.expect("40 111")
    # In short sleeps: Python misses a signal that comes just before a call that blocks, until that returns.
    naps = "[time.sleep(0.1) for _ in range(6000)]"
    terminal.type(f"python -c 'import time; print(\"ready\".upper(), flush=True); {naps}'\n")
    terminal.expect("READY")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")

    terminal.type("tmux new -s work\n")
    terminal.expect(r"\[work\]")
    terminal.type("kept=$(python -c 'import poptorch; print(111 * 3)'); echo is-$kept\n")
    terminal.expect("is-333")
    terminal.ssh.kill()
    again = laptop.terminal("-t", HOST, "tmux attach -t work")
    again.expect(r"\[work\]")
    again.type("echo still-$kept; exit\n")
    again.expect("exited")
    assert again.ssh.wait(60) == 0


def test_ports_and_the_agent_are_forwarded(laptop, tmp_path):
    local, socks, inside = (free_ports() for _ in range(3))
    theirs = Services(tmp_path)
    theirs.publish("alpha")
    laptop.callback(theirs.close)
    forwards = ["-L", f"{local}:localhost:{inside}", "-D", str(socks)]
    laptop.connect(*forwards, "-R", f"{inside}:{theirs.url.removeprefix('http://')}", HOST)
    # In by -L or -D, and out again by -R.
    assert "alpha" in httpx.get(f"http://127.0.0.1:{local}/simple/alpha", trust_env=False).text
    assert "alpha" in through_socks(socks, inside, "/simple/alpha")

    public_key = make_key(tmp_path / "forwarded")
    with_agent = ["ssh-agent", "sh", "-c", 'ssh-add -q "$0" && exec "$@"', tmp_path / "forwarded"]
    listing = [*with_agent, *laptop.command("ssh", "-A", HOST, "ssh-add -L")]
    assert (
        subprocess.run(listing, env=laptop.variables, stdout=subprocess.PIPE, text=True).stdout == public_key
    )


def through_socks(socks_port, port, path):
    with socket.create_connection(("127.0.0.1", socks_port), 60) as proxy:
        proxy.sendall(b"\4\1" + port.to_bytes(2) + socket.inet_aton("127.0.0.1") + b"\0")
        assert proxy.recv(8)[1] == 0x5A
        proxy.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return proxy.makefile().read()


def test_an_editor_installs_its_server_and_reaches_it_as_remote_ssh_does(laptop):
    (server := laptop.home / "server").write_text("#!/bin/sh\nexec python -u -m http.server -b 127.0.0.1 0\n")
    server.chmod(0o755)
    subprocess.run(["tar", "-czf", "server.tar.gz", "server"], cwd=laptop.home, check=True)
    laptop.run("ssh", HOST, "rm -rf .vscode-server; mkdir .vscode-server")
    laptop.run("scp", "server.tar.gz", f"{HOST}:.vscode-server")
    for was_there in ("no", "yes"):
        editor = laptop.start("-T", "-D", str(socks := free_ports()), "-o", "ConnectTimeout=15", HOST, "bash")
        editor.stdin.write(EDITOR_SCRIPT)
        editor.stdin.flush()
        said = dict(editor.stdout.readline().split("==")[:2] for _ in range(3))
        assert tuple(map(int, said["glibc"].split("."))) >= (2, 28)
        assert said["found"] == was_there
        assert "server.tar.gz" in through_socks(socks, int(said["listeningOn"]), "/")
        editor.kill()
        laptop.run("ssh", HOST, "rm .vscode-server/log")


def test_podbay_ssh_passes_words_or_a_line(podbay, laptop_of):
    laptop = laptop_of(podbay.api)
    words = laptop.client("ssh", "My work!", "--", "sh", "-c", 'echo "$1"; exit 3', "sh", "a  $b")
    assert (words.returncode, words.stdout, words.stderr) == (3, "a  $b\n", "")
    assert laptop.client("ssh", HOST, "echo $NUM_AVAILABLE_IPU; cat", input="in").stdout == "4\nin"


def test_connections_that_end_leave_no_process(podbay, laptop):
    laptop.connect(HOST).kill()
    laptop.run("ssh", HOST, "true")
    count = (
        "import os, psutil\n"
        "print(sum(each.name().startswith('sshd') for each in psutil.Process(os.getppid()).children(True)))"
    )
    eventually(lambda: podbay.jupyter.run(count) == "0", "every sshd to end")
